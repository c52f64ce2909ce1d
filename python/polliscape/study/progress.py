"""What a run prints as it goes."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_LOG_EVERY_S = 30


class Progress:
    """A line for each step. On a terminal the current step's line is kept up to date."""

    def __init__(self, *, quiet: bool = False) -> None:
        self.seconds: dict[str, float] = {}
        self._quiet, self._label, self._logged_at = quiet, "", 0.0
        self._is_live = not quiet and sys.stderr.isatty()

    @contextmanager
    def step(self, label: str, was_reused: Callable[[], bool] = lambda: False) -> Iterator[None]:
        self._label = label
        started = self._logged_at = time.monotonic()
        self._show(f"{label} ...")
        try:
            yield
        finally:
            self._show("")
        self.seconds[label] = round(time.monotonic() - started, 2)
        self._print(
            f"{label}: " + ("unchanged" if was_reused() else f"{self.seconds[label]:.1f} s")
        )

    def epoch(self, done: int, total: int) -> None:
        line = f"{self._label}: epoch {done} of {total}"
        self._show(line)
        if not self._is_live and time.monotonic() - self._logged_at > _LOG_EVERY_S:
            self._logged_at = time.monotonic()
            self._print(line)

    def caution(self, message: str) -> None:
        self._print(f"Warning: {message}")

    def _show(self, line: str) -> None:
        if self._is_live:
            print(f"\r\x1b[K{_printable(line)}", end="", file=sys.stderr, flush=True)

    def _print(self, line: str) -> None:
        if not self._quiet:
            print(_printable(line), file=sys.stderr, flush=True)


def _printable(line: str) -> str:
    return "".join(character if character.isprintable() else " " for character in line)
