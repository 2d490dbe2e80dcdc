"""Showing words that came from someone else."""


def printable(text: str) -> str:
    """Their line breaks, escape codes or changes of direction could pose as our own words, or rearrange them."""
    return "".join(each if each.isprintable() or each == "\N{NO-BREAK SPACE}" else " " for each in text)


def excerpt(text: str) -> str:
    """For words whose length the other side chose."""
    return printable(text[:500])
