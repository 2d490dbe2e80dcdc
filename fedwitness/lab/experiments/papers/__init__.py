"""Reruns the experiments of the A2E and MPFL papers on the real contract and nodes. docs/papers.md has the figures."""
