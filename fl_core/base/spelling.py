"""Decides when two names that people typed are the same name."""

import re
import unicodedata


def folded(name: str) -> str:
    """Returns a form of the name that ignores case, how accents are encoded, and space against dash or underscore."""
    plain = unicodedata.normalize("NFKC", name).casefold().strip()
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", " ", plain)
