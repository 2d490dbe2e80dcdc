"""Checks blocks and endorsed reads as a peer would, trusting nobody who relayed them."""
