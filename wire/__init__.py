"""What travels and what is stored: messages, the federation's schema, tensor files, signed statements."""
