"""Models and updates as files, and the layout that they must have."""
