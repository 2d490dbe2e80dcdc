"""Invites for sites and auditors, and organisations' approvals of them."""
