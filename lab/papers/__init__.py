"""The experiments of the A2E and MPFL papers, on the real contract and node code. docs/papers.md has the figures."""
