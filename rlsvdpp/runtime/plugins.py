"""Users' code: loaded only when it is given or installed, and named when it fails."""

import hashlib
import inspect
import os
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from rlsvdpp.runtime.errors import InputError, RlsvdppError
from rlsvdpp.runtime.files import user_path

ENTRY_POINTS = "rlsvdpp.plugins"
_PACKAGE = str(Path(__file__).parents[1])


def load_plugins(given: Iterable[Any]) -> dict[str, Any]:
    """Classes and functions by name, from files, modules' names, modules or the objects."""
    found: dict[str, Any] = {}
    for plugin in given:
        if isinstance(plugin, str | os.PathLike):
            plugin = _module(os.fspath(plugin))
        for name, member in _members(plugin).items():
            if found.setdefault(name, member) is not member and inspect.isclass(member):
                raise InputError(f"Two plug-ins define {name}. Rename one.")
    return found


def installed_plugins() -> dict[str, Any]:
    """Those of the entry points. Finding them is slow, so it waits for an unknown name."""
    from importlib.metadata import entry_points

    found: dict[str, Any] = {}
    for entry in entry_points(group=ENTRY_POINTS):
        with blamed_on(entry.value):
            loaded = entry.load()
        found |= _members(loaded) | ({} if inspect.ismodule(loaded) else {entry.name: loaded})
    return found


@contextmanager
def blamed_on(name: str) -> Iterator[None]:
    """A failure inside names the plug-in and its line. What it prints stays out of the results."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except (RlsvdppError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [f for f in frames if not f.filename.startswith((_PACKAGE, sys.base_prefix, "<"))]
        own = [f for f in own if "site-packages" not in f.filename] or own
        place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
        raise InputError(f"{name} raised {type(error).__name__}: {error}{place}.") from error


def _members(plugin: Any) -> dict[str, Any]:
    if not isinstance(plugin, ModuleType):
        if not hasattr(plugin, "__name__"):
            raise InputError(f"A plug-in is a file, module or class, not {type(plugin).__name__}.")
        return {plugin.__name__: plugin}
    return {
        name: member
        for name, member in vars(plugin).items()
        if callable(member)
        and not name.startswith("_")
        and str(getattr(member, "__module__", "")).partition(".")[0] not in ("rlsvdpp", "surprise")
    }


def _module(name: str) -> ModuleType:
    path = user_path(name)
    if not path.is_file():
        if name.endswith(".py") or not name.replace(".", "_").isidentifier():
            raise InputError(f"There is no plug-in file at {name}.")
        if (here := str(Path.cwd())) not in sys.path:
            sys.path.append(here)
        with blamed_on(f"The plug-in {name}"):
            return import_module(name)
    # Run from its source: Python's own cache misses an edit made within the same second.
    source = path.read_bytes()
    module = ModuleType(f"rlsvdpp_plugin_{hashlib.sha256(source).hexdigest()[:16]}")
    module.__file__ = str(path.absolute())
    sys.modules[module.__name__] = module
    if (folder := str(path.absolute().parent)) not in sys.path:  # For the files beside it.
        sys.path.append(folder)
    with blamed_on(f"The plug-in {path.name}"):
        exec(compile(source, module.__file__, "exec", dont_inherit=True), vars(module))
    return module
