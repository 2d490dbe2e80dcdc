"""Parses the file.py:function by which a user names their own code. Such a name never leaves the user's machine."""

import os
from pathlib import Path

from fl_core.base.errors import BadInput

_FROM_PYTHON = "<python>.py:"
_given: dict[str, object] = {}


def name_for(code: object) -> str:
    """Returns a name that stands for a class or object in this process, such as one from a notebook."""
    if isinstance(code, str):
        return code
    name = f"{_FROM_PYTHON}{(code if isinstance(code, type) else type(code)).__name__}_{id(code):x}"
    _given[name] = code
    return name


def is_from_python(name: str) -> bool:
    return name.startswith(_FROM_PYTHON)


def given_as(name: str) -> object:
    """Returns the object that `name_for` named."""
    if name not in _given:
        raise BadInput(
            "the task was given as a Python object, which only that process had. Give it again, or save it in a file "
            "and name that: `task` in federation.yaml, and `fl-node start --task file.py:Class` at a site"
        )
    return _given[name]


def is_code(name: str) -> bool:
    return ":" in name or name.lower().endswith(".py")


def parts_of(name: str) -> tuple[Path, str]:
    file, _, function = name.rpartition(":")
    if "\0" in file or not file.strip().lower().endswith(".py") or not function.strip().isidentifier():
        raise BadInput(f"{name!r} names no code. Give a file and a function in it, such as model.py:build")
    return Path(file.strip()), function.strip()


def anchored(name: str, folder: Path) -> str:
    """Returns the name with an absolute path, so that it holds in any working directory."""
    if is_from_python(name):
        return name
    file, function = parts_of(name)
    return f"{(folder / os.path.expanduser(file)).resolve()}:{function}"
