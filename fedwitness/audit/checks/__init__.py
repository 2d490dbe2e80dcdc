"""The checks of rounds, erasure requests and reward claims."""
