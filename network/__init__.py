"""fabric-up and fabric-down: a real Fabric network on this machine."""
