"""Fabric's programs and configuration, and the deployment of the chaincode."""
