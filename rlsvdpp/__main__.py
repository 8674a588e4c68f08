"""The entry point. It imports almost nothing, so that Ctrl-C is quiet from the start."""

import _thread
import signal
import sys
import time
from types import FrameType

# An exception in these is printed and lost, or turned into another error, so Ctrl-C waits.
_UNINTERRUPTIBLE = ("importlib._bootstrap", "_frozen_importlib", "llvmlite", "weakref", "_weakref")
_SECONDS_TO_WAIT = 10
_presses: list[float] = []


def _interrupt(number: int, frame: FrameType | None) -> None:
    while frame and not frame.f_globals.get("__name__", "").startswith(_UNINTERRUPTIBLE):
        frame = frame.f_back
    if frame is None or (_presses and time.monotonic() > _presses[0] + _SECONDS_TO_WAIT):
        raise KeyboardInterrupt
    _presses.append(time.monotonic())
    _thread.start_new_thread(_interrupt_soon, ())


def _interrupt_soon() -> None:
    time.sleep(0.02)
    _thread.interrupt_main()


def main() -> None:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)
    try:
        from rlsvdpp.cli import app

        app.main()
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Nothing is left to clean up.


if __name__ == "__main__":
    main()
