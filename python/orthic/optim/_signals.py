"""Keeps Ctrl-C and a job scheduler's signals from cutting a step in two."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGALRM", "SIGUSR1", "SIGUSR2")
_SIGNALS = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]


@contextmanager
def handlers_deferred() -> Iterator[None]:
    """Python's handlers, which may raise or save a checkpoint, run when the block has ended."""
    is_main = threading.current_thread() is threading.main_thread()  # they run in no other
    handlers = {number: signal.getsignal(number) for number in _SIGNALS if is_main}
    arrived: dict[int, FrameType | None] = {}
    with ExitStack() as last, ExitStack() as restoring:

        def note(number: int, frame: FrameType | None) -> None:
            handler = handlers[number]
            if number not in arrived and callable(handler):
                arrived[number] = frame
                last.callback(handler, number, frame)

        for number, handler in handlers.items():
            if callable(handler):
                restoring.callback(signal.signal, number, handler)
                signal.signal(number, note)
        yield
