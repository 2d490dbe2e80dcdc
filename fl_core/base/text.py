"""Makes words that came from someone else safe to show."""


def printable(text: str) -> str:
    """Blanks out line breaks, escape codes and changes of direction, which could pose as our own words or rearrange
    them."""
    return "".join(each if each.isprintable() or each == "\N{NO-BREAK SPACE}" else " " for each in text)


def excerpt(text: str) -> str:
    """Returns the printable start of a text whose length the other side chose."""
    return printable(text[:500])
