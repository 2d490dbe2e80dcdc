"""fabric-up, fabric-down and fl-org: a real Fabric network, and the organisations that run it."""
