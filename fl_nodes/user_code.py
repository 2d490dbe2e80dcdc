"""Running code that this machine's user named: a model, a training step, an optimiser or a data set.

The user's folder becomes a private package, and `import` statements in its files look there first. So a
user's `network.py` or `audit.py` is what their code gets, while ours keep their own names in `sys.modules`.
Nothing is added to `sys.path`.
"""

import builtins
import hashlib
import importlib.util
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from fl_core.base.errors import BadInput, Problem
from fl_core.config.code_reference import parts_of

_PREFIX = "_own_code_"


def load(name: str) -> Callable[..., Any]:
    """`name` is file.py:function. A file runs once in a process, however often it is named."""
    file, function = parts_of(name)
    if not file.is_file():
        raise BadInput(f"there is no file {file}, which is to hold {function}")
    with blamed(f"importing {file}", (Exception, SystemExit)):  # a script may parse arguments as it is imported
        found = getattr(_module_of(file.resolve()), function, None)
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
            if frame.f_globals.get("__name__", "").startswith(_PREFIX)
        ]
        raise BadInput(f"{doing} failed{''.join(places[-1:])}: {type(error).__name__}: {error}") from error


def _module_of(file: Path) -> ModuleType:
    # A file inside a package may import by the package's name, as it does when run from above that package.
    root = next(folder for folder in file.parents if not (folder / "__init__.py").exists())
    package = _PREFIX + hashlib.sha256(bytes(root)).hexdigest()[:12]
    if package not in sys.modules:
        sys.modules[package] = importlib.util.module_from_spec(ModuleSpec(package, None, is_package=True))
    search = sys.modules[package].__path__
    search.extend([folder for folder in dict.fromkeys([str(root), str(file.parent)]) if folder not in search])
    parent = ".".join([package, *file.parent.relative_to(root).parts])
    holder = importlib.import_module(parent)
    if file.stem == "__init__":
        return holder
    name = f"{parent}.{file.stem.replace('.', '_')}"
    if name not in sys.modules:
        loader = _Loader(name, str(file))
        spec = ModuleSpec(name, loader, origin=str(file))
        spec.has_location = True
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _is_beside(package: str, name: str) -> bool:
    """A folder counts only if it holds Python, so that a folder of data hides no library."""
    spec = PathFinder.find_spec(name, sys.modules[package].__path__)
    if spec is None:
        return False
    return spec.has_location or any(
        next(Path(folder).rglob("*.py"), None) for folder in spec.submodule_search_locations or ()
    )


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        package = module.__name__.partition(".")[0]

        def own_first(
            name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
        ) -> ModuleType:
            top = name.partition(".")[0]
            if level or not _is_beside(package, top):
                return builtins.__import__(name, globals, locals, fromlist, level)
            found = builtins.__import__(f"{package}.{name}", globals, locals, fromlist)
            return found if fromlist else sys.modules[f"{package}.{top}"]

        vars(module)["__builtins__"] = {**vars(builtins), "__import__": own_first}
        super().exec_module(module)


class _Finder(MetaPathFinder):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(_PREFIX) else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


sys.meta_path.insert(0, _Finder())
