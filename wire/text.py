"""Showing words that came from someone else."""


def printable(text: str) -> str:
    """On a terminal, their line breaks or escape codes could pose as our own lines."""
    return "".join(character if character.isprintable() else " " for character in text)
