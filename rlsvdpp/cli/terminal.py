"""Notes and progress on stderr."""

import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rlsvdpp.report.text import terminal_text
from rlsvdpp.runtime.progress import Progress, notes

_SECONDS_BEFORE_BARS = 0.5
_SECONDS_BETWEEN_LINES = 10.0


def say(message: str) -> None:
    sys.stderr.write("".join(terminal_text(line) + "\n" for line in message.split("\n")))


class _NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def show_notes() -> None:
    notes.handlers = [_NoteHandler()]
    notes.setLevel(logging.INFO)
    notes.propagate = False


class _Display:
    """Bars on a terminal, and an occasional line in a log. A quick job shows neither."""

    def __init__(self) -> None:
        self.on_terminal = sys.stderr.isatty()
        delay = _SECONDS_BEFORE_BARS if self.on_terminal else _SECONDS_BETWEEN_LINES
        self.quiet_until = time.monotonic() + delay
        self.lock = threading.Lock()
        self.bars: Any = None
        self.tasks: dict[str, Any] = {}

    def update(self, label: str, done: int, total: int) -> None:
        with self.lock:
            if time.monotonic() < self.quiet_until:
                return
            if self.on_terminal:
                self._update_bar(terminal_text(label), done, total)
            else:
                say(f"{label}: {done / max(total, 1):.0%}")
                self.quiet_until = time.monotonic() + _SECONDS_BETWEEN_LINES

    def _update_bar(self, label: str, done: int, total: int) -> None:
        if self.bars is None:
            from rich import progress
            from rich.console import Console

            self.bars = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.TaskProgressColumn(),
                progress.TimeElapsedColumn(),
                console=Console(file=sys.stderr),
                transient=True,
                redirect_stdout=False,
            )
            self.bars.start()
        if label not in self.tasks:
            self.tasks[label] = self.bars.add_task(label)
        self.bars.update(self.tasks[label], completed=done, total=total or None)
        if done >= total > 0:
            self.bars.remove_task(self.tasks.pop(label))

    def close(self) -> None:
        with self.lock:
            self.quiet_until = float("inf")
            if self.bars is not None:
                self.bars.stop()


@contextmanager
def progress_display(streaming: bool = False) -> Iterator[Progress]:
    """`streaming` says that results are printed meanwhile, which bars must not draw over."""
    display = _Display()
    if streaming and sys.stdout.isatty():
        display.close()
    try:
        yield display.update
    finally:
        display.close()
