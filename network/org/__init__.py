"""What an organisation's administrator does with `fl-org`."""
