"""When two names that people typed are the same name."""

import re
import unicodedata


def folded(name: str) -> str:
    """Case, the way accents are encoded, and the choice of space, dash or underscore between words do not count."""
    plain = unicodedata.normalize("NFKC", name).casefold().strip()
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", " ", plain)
