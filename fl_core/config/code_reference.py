"""Parses the file.py:function by which a user names their own code. Such a name never leaves the user's machine."""

import os
from pathlib import Path

from fl_core.base.errors import BadInput


def is_code(name: str) -> bool:
    return ":" in name or name.lower().endswith(".py")


def parts_of(name: str) -> tuple[Path, str]:
    file, _, function = name.rpartition(":")
    if "\0" in file or not file.strip().lower().endswith(".py") or not function.strip().isidentifier():
        raise BadInput(f"{name!r} names no code. Give a file and a function in it, such as model.py:build")
    return Path(file.strip()), function.strip()


def anchored(name: str, folder: Path) -> str:
    """Returns the name with an absolute path, so that it holds in any working directory."""
    file, function = parts_of(name)
    return f"{(folder / os.path.expanduser(file)).resolve()}:{function}"
