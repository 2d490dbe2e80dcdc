"""The store of files named by their digests, in a folder or on S3."""
