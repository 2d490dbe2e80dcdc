"""Fabric's data formats: identities, proposals, blocks and the genesis block."""
