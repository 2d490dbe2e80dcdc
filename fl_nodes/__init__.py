"""A participant: its data, models, training and watermark."""
