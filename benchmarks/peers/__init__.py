"""The programs that we are timed against. The `flower_*` modules run in Flower's own environment."""
