"""Standard streams whose failure costs no work, and that send a terminal no commands."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rlsvdpp.runtime.text import inert_lines


class GuardedOutput(io.TextIOWrapper):
    """After a failure, such as a closed pipe or a full disk, it drops all that it is given."""

    failure: OSError | None = None

    def __init__(self, stream: Any, inert: bool = False) -> None:
        by_line = stream.line_buffering or stream.write_through
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        super().__init__(stream.buffer, "utf-8", "backslashreplace", line_buffering=by_line)
        self.original = stream  # It would close the buffer if it were collected.
        self.inert = inert and stream.isatty()

    def write(self, text: str) -> int:
        with self._guard():
            super().write(inert_lines(text) if self.inert else text)
        return len(text)

    def flush(self) -> None:
        with self._guard():
            super().flush()

    def writable(self) -> bool:
        return self.failure is None

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = error
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())


def guard_streams() -> GuardedOutput:
    """Replace sys.stdout and sys.stderr, and return the first."""
    # A closed stream's number would go to the next file that is opened.
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, os.O_RDONLY)  # So that writes still fail.
            os.set_inheritable(descriptor, True)
            if name != "stdin":
                setattr(sys, name, os.fdopen(descriptor, "w"))
    sys.stderr = GuardedOutput(sys.stderr)
    sys.stdout = output = GuardedOutput(sys.stdout, inert=True)
    return output
