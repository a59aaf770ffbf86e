"""A progress bar that appears only once a run has turned out to be long."""

import time
from typing import Any

QUIET_SECONDS = 2.0


class Progress:
    def __init__(self, epochs: int, wanted: bool) -> None:
        self.epochs, self.epoch, self.loss = epochs, 0, float("nan")
        self._due = time.perf_counter() + QUIET_SECONDS if wanted else float("inf")
        self._bar: Any = None

    def tick(self, share: float) -> None:
        if time.perf_counter() < self._due:
            return
        if self._bar is None:
            from rich.console import Console
            from rich.progress import Progress as Bar

            console = Console(stderr=True)
            shows = console.is_terminal or console.is_jupyter
            self._bar = Bar(console=console, transient=True, auto_refresh=False, disable=not shows)
            self._task = self._bar.add_task("", total=self.epochs)
            self._bar.start()
        text = f"epoch {self.epoch + 1:,} of {self.epochs:,}" + f", loss {self.loss:.4g}" * bool(
            self.epoch
        )
        self._bar.update(self._task, completed=self.epoch + share, description=text, refresh=True)
        self._due = time.perf_counter() + 0.2

    def close(self) -> None:
        if self._bar is not None and not self._bar.disable:
            self._bar.stop()
