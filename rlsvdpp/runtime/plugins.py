"""Users' code: loaded only when it is given or installed, and named when it fails."""

import hashlib
import inspect
import os
import pickle
import re
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from importlib import import_module
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from rlsvdpp.runtime.errors import InputError, RlsvdppError
from rlsvdpp.runtime.files import user_path

ENTRY_POINTS = "rlsvdpp.plugins"
_PACKAGE = str(Path(__file__).parents[1])
_given_files: set[Path] = set()


def load_plugins(given: Iterable[Any]) -> dict[str, Any]:
    """Classes and functions by name, from files, modules' names, modules or the objects."""
    found: dict[str, Any] = {}
    for plugin in given if isinstance(given, list | tuple) else [given]:
        if isinstance(plugin, str | os.PathLike):
            plugin = _module(os.fspath(plugin))
        home = plugin if isinstance(plugin, ModuleType) else inspect.getmodule(plugin)
        file = getattr(home, "__file__", None) or _PACKAGE
        if (
            "site-packages" not in file
            and not file.startswith(_PACKAGE + os.sep)
            and file != _PACKAGE
        ):
            _given_files.update(_files_of(home))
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


def source_digest(kind: type) -> str:
    """It changes with the code of a class, of its parents, and of the files that they import."""
    digest = hashlib.sha256()
    for each in kind.__mro__[:-1]:
        if each.__module__.partition(".")[0] in ("rlsvdpp", "surprise"):
            continue
        module = sys.modules.get(each.__module__)
        files = _files_of(module) if getattr(module, "__file__", None) else []
        for path in files:
            digest.update(path.read_bytes())
        if not files or each.__module__ == "__main__" or "<locals>" in each.__qualname__:
            # It may depend on any value in a notebook or function, which only its pickle holds.
            try:
                digest.update(Portable(each).payload)
            except RlsvdppError:
                digest.update(os.urandom(16))
        # The file may have been edited since Python loaded it.
        codes = (getattr(member, "__code__", None) for member in vars(each).values())
        digest.update(b"".join(map(_bytecode, filter(None, codes))))
    return digest.hexdigest()


class Portable:
    """An object for another process, with plug-ins' code, which a worker may not have."""

    def __init__(self, value: Any) -> None:
        import cloudpickle

        for module in list(sys.modules.values()):
            if Path(getattr(module, "__dict__", {}).get("__file__") or "") in _given_files:
                cloudpickle.register_pickle_by_value(module)
        try:
            self.payload = cloudpickle.dumps(value)
        except Exception as error:
            problem = f"A plug-in cannot be sent to another process: {error}. Use --jobs 1."
            raise RlsvdppError(problem) from error

    def opened(self) -> Any:
        return pickle.loads(self.payload)


def _bytecode(code: CodeType) -> bytes:
    inner = (_bytecode(c) if isinstance(c, CodeType) else ascii(c).encode() for c in code.co_consts)
    return code.co_code + b"".join(inner)


def _files_of(module: Any) -> list[Path]:
    """A package's files, or a lone file with the files and packages beside it that it imports."""
    top = sys.modules[module.__name__.partition(".")[0]]
    found = [Path(module.__file__)]
    found += [
        path for folder in getattr(top, "__path__", ()) for path in Path(folder).rglob("*.py")
    ]
    for path in found if top is module else ():
        text = path.read_text(errors="replace") if path.is_file() else ""
        for name in re.findall(r"\w+", " ".join(re.findall(r"^\s*(?:import|from) .*", text, re.M))):
            beside = [found[0].with_name(f"{name}.py"), *found[0].with_name(name).rglob("*.py")]
            found += [each for each in beside if each not in found and each.is_file()]
    return sorted({path for path in found if path.is_file()})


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
