"""Connections to real Fabric: the client, and the shim that serves chaincode to a peer."""
