"""What each `fl-node` command does."""
