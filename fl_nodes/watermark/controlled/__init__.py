"""The default watermark, whose marks have controls."""
