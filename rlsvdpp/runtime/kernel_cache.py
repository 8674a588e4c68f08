"""Compiled kernels on disk, each under a checksum of itself and of all the code that it reaches.

Numba's own cache stamps only the kernel's file, and pip leaves it behind on an upgrade.
"""

import hashlib
import inspect
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from rlsvdpp.runtime.files import atomic_write

_OPTIONS = Path(__file__).with_name("compiled.py")


class KernelCache(FunctionCache):
    """One file for each signature and processor. Any fault in it means a recompile."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's own cache readies the whole compiler here, which takes a quarter of a second.
        rtsys.initialize(context)
        with suppress(OSError):
            stored = self._file(signature, context.codegen()).read_bytes()
            if stored[:32] == self._checksum(signature, stored[32:]):
                return self._impl.rebuild(context, pickle.loads(stored[32:]))  # Numba's format.
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if self._impl.check_cachable(result):
            code = dumps(self._impl.reduce(result))
            with suppress(OSError), atomic_write(self._file(signature, result.codegen)) as stream:
                stream.write(self._checksum(signature, code) + code)

    def _file(self, signature: Any, codegen: Any) -> Path:
        function = self._py_func
        variant = [function.__qualname__, signature, codegen.magic_tuple(), sys.version_info[:2]]
        variant += _ingredients([*inspect.getclosurevars(function).nonlocals.values()], {})
        digest = hashlib.sha256(repr(variant).encode()).hexdigest()[:16]
        return Path(self.cache_path, f"{function.__name__}-{digest}.kernel")

    def _checksum(self, signature: Any, code: bytes) -> bytes:
        stamp = [numba.config.BOUNDSCHECK, _OPTIONS.read_bytes()]
        stamp += _ingredients([numba, self._py_func, signature], {})
        return hashlib.sha256(repr(stamp).encode() + code).digest()


def _ingredients(thing: Any, seen: dict[int, Any]) -> Iterator[Any]:
    """The source file of each function that `thing` reaches, and the value of each constant."""
    if isinstance(thing, list | tuple | numba.types.BaseTuple):
        yield getattr(thing, "_fields", None), getattr(thing, "fields", None)
        for part in thing:
            yield from _ingredients(part, seen)
    elif inspect.ismodule(thing) or isinstance(thing, numba.types.Type):
        yield getattr(thing, "__version__", None)
    elif not callable(thing):
        yield hashlib.sha256(dumps(thing)).digest() if hasattr(thing, "flat") else repr(thing)
    elif inspect.isfunction(function := inspect.unwrap(thing)) and id(function) not in seen:
        seen[id(function)] = function
        with suppress(OSError):
            yield hashlib.sha256(Path(inspect.getfile(function)).read_bytes()).digest()
        yield function.__code__.co_code  # The file may have changed since its import.
        names = list(_names(function.__code__))
        used = [function.__globals__.get(name) for name in names]
        for each in used:  # Grows with what is reached as module.name.
            if inspect.ismodule(each) and each.__name__.split(".")[0] not in ("numpy", "numba"):
                found = (vars(each).get(name) for name in names)
                used += [value for value in found if all(value is not old for old in used)]
        closure = inspect.getclosurevars(function).nonlocals.values()
        yield from _ingredients([*used, *closure, function.__defaults__], seen)
    else:  # Such as the class of a named tuple, or of an enumeration.
        yield [getattr(thing, name, None) for name in ("_fields", "_field_defaults", "__members__")]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
