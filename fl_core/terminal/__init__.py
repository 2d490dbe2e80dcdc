"""What every command shares: options, exit statuses, logs, progress bars and signals."""
