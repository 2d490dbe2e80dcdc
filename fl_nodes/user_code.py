"""Runs code that this machine's user named: a task, a model, a training step, an optimiser or a data set.

The file's folder goes first on `sys.path`, as when Python runs the file, so it can import its neighbours. Nothing that
runs such code imports our `network` package, which leaves that common name to the user.
"""

import ast
import importlib.util
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from fl_core.base.errors import BadInput, Problem
from fl_core.config.code_reference import given_as, is_from_python, parts_of

_users_modules: set[str] = set()  # top-level names


def find(name: str) -> object:
    """Returns what a name stands for: code in a file, or an object that was given from Python."""
    return given_as(name) if is_from_python(name) else load(name)


def load(name: str) -> Callable[..., Any]:
    """Returns the function or class that file.py:function names. A file runs once, however often it is named."""
    file, function = parts_of(name)
    if not file.is_file():
        raise BadInput(f"there is no file {file}, which is to hold {function}")
    with blamed(f"importing {file}", (Exception, SystemExit)):  # a script may parse arguments as it is imported
        found = getattr(_import(file.resolve()), function, None)
    if not callable(found):
        raise BadInput(f"{file} has no function or class named {function}")
    return found


@contextmanager
def blamed(doing: str, kinds: tuple[type[BaseException], ...] = (Exception,)) -> Iterator[None]:
    """Turns an exception into a message, with the last line of the user's own code that it passed through."""
    try:
        yield
    except Problem:
        raise
    except kinds as error:
        places = [
            f" at {frame.f_code.co_filename}, line {line}"
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_globals.get("__name__", "").partition(".")[0] in _users_modules
        ]
        raise BadInput(f"{doing} failed{''.join(places[-1:])}: {type(error).__name__}: {error}") from error


def _import(file: Path) -> ModuleType:
    """Imports a file under the name that its neighbours know it by, or under a longer one if that is taken."""
    root = next(folder for folder in file.parents if not (folder / "__init__.py").exists())
    sys.path[:0] = [folder for folder in dict.fromkeys([str(root), str(file.parent)]) if folder not in sys.path]
    _users_modules.update({path.stem for path in root.iterdir()} - sys.modules.keys())
    packages = file.parent.relative_to(root).parts
    _refuse_hidden_neighbours(root, file, {*packages[:1]}, set())
    if packages:
        package = importlib.import_module(".".join(packages))
        if file.stem == "__init__":
            return package
    name = ".".join([*packages, file.stem.replace(".", "_")])
    while _is_taken(name, file):
        name += "_"
    if name not in sys.modules:
        _users_modules.add(name)
        loader = SourceFileLoader(name, str(file))
        spec = importlib.util.spec_from_loader(name, loader)
        assert spec
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _is_taken(name: str, file: Path) -> bool:
    """Returns whether a module of this name has been imported from some other file."""
    return name in sys.modules and Path(getattr(sys.modules[name], "__file__", None) or "").resolve() != file


def _refuse_hidden_neighbours(root: Path, file: Path, names: set[str], seen: set[Path]) -> None:
    """Raises if `file` imports a neighbour, directly or not, and would silently get another module of that name."""
    for node in ast.walk(ast.parse(file.read_bytes(), str(file))):
        if isinstance(node, ast.Import):
            names |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.add(node.module.partition(".")[0])
    for name in names:
        for neighbour in (root / f"{name}.py", root / name / "__init__.py"):
            if neighbour.is_file() and neighbour not in seen:
                if _is_taken(name, neighbour.resolve()):
                    raise BadInput(f"{file} needs {neighbour}, but another module named {name} is in use; rename yours")
                seen.add(neighbour)
                _refuse_hidden_neighbours(root, neighbour, set(), seen)
