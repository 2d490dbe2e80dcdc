"""The gRPC services, and the checks at their door."""
