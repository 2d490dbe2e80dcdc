"""Protobuf messages, their signatures, and the text files that carry them."""
