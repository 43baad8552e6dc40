"""The library's events, and showing them in a terminal or a notebook."""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, get_args

Kind = Literal["notice", "progress", "step", "validation", "generation"]
BAR_WIDTH = 24


@dataclass(frozen=True)
class Event:
    """What does not apply to a kind is 0.

    A `notice` has a message. `progress` follows every step, and `step` every `log_every` steps.
    The loss of `validation` is the held-out one. In `generation`, steps are answered rows.
    """

    kind: Kind
    message: str = ""
    step: int = 0
    total_steps: int = 0
    loss: float = 0
    grad_norm: float = 0
    lr: float = 0
    tokens_per_second: float = 0
    memory_bytes: int = 0


Callback = Callable[[Event], object]


class Display:
    """Hands events to a callback. If `verbose`, it also shows them on standard error."""

    def __init__(
        self, callback: Callback | None, verbose: bool, only_warnings: bool = False
    ) -> None:
        self.callback, self.warns, self.verbose = callback, verbose, verbose and not only_warnings
        self.has_bar = self.verbose and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        self.first: tuple[int, float] | None = None  # the step and the time of the first progress
        self.drawn_time, self.drawn_width = 0.0, 0

    def __enter__(self) -> "Display":
        return self

    def __exit__(self, *_: object) -> None:
        self.redraw("")

    def __call__(self, kind: int, *fields: Any) -> None:
        event = Event(get_args(Kind)[kind], *fields)
        if event.kind in ("progress", "generation"):
            self.draw_bar(event)
        elif self.shows(event):
            name = "validation loss" if event.kind == "validation" else "loss"
            self.redraw("")
            print(event.message or f"step {event.step}: {name} {event.loss:.4f}", file=sys.stderr)
        if self.callback:
            self.callback(event)

    def shows(self, event: Event) -> bool:
        if event.message.startswith("warning"):
            return self.warns
        return self.verbose and not (event.kind == "step" and self.has_bar)

    def draw_bar(self, event: Event) -> None:
        now = time.monotonic()
        step, start = self.first = self.first or (event.step, now)
        if not self.has_bar or now - self.drawn_time < 0.2:
            return
        bar = ("#" * (BAR_WIDTH * event.step // event.total_steps)).ljust(BAR_WIDTH, "-")
        line = f"{bar} {event.step}/{event.total_steps}"
        line += f"  loss {event.loss:.3f}" if event.kind == "progress" else " rows"
        if event.step > step:
            left = round((event.total_steps - event.step) * (now - start) / (event.step - step))
            line += f"  {left // 60}:{left % 60:02} left"
        self.redraw(line)
        self.drawn_time = now

    def redraw(self, line: str) -> None:
        """Clears the line with spaces and a carriage return, which a notebook understands too."""
        if line or self.drawn_width:
            sys.stderr.write(f"\r{line.ljust(self.drawn_width)}" + ("" if line else "\r"))
            sys.stderr.flush()
        self.drawn_width = len(line)
