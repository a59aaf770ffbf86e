"""What every exercise has: a task, a starter, a solution, and a way to grade an answer."""

from __future__ import annotations

import random
import textwrap
from abc import ABC, abstractmethod
from dataclasses import dataclass
from html import escape
from typing import Any, ClassVar

from ..checking.report import CRASHED, Report

BLANK = "There is no answer so far. Fill in the gap, and check again."


@dataclass
class Grade:
    """True only if the answer is right. `score` runs from 0 to 1."""

    passed: bool
    score: float
    message: str

    @staticmethod
    def of(report: Report) -> Grade:
        if report.reason.startswith(f"{CRASHED} NotImplementedError"):
            return Grade(False, 0.0, BLANK)
        return Grade(bool(report), float(bool(report)), str(report))

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return f"{'Right' if self.passed else 'Not yet'}. {self.message}".rstrip()


class Exercise(ABC):
    """Show it to read the task. Start from `.starter`, and hand your answer to `.check`."""

    kind: ClassVar[str]
    #: The name that the answer has in the starter's source.
    answer_name: ClassVar[str]
    title: str
    task: str

    def __init__(self, name: str, seed: int) -> None:
        self.name, self.seed = name, seed
        self._random = random.Random(f"{name} {seed}")

    def pick(self, low: float, high: float, step: float = 0.1, signed: bool = False) -> float:
        """A round number. Only `random()` is promised to repeat across Python versions."""
        number = low + step * int(self._random.random() * (round((high - low) / step) + 1))
        return round(-number if signed and self._random.random() < 0.5 else number, 6)

    @abstractmethod
    def source(self, solved: bool) -> str:
        """The code that follows the task in a file."""

    @abstractmethod
    def check(self, answer: Any) -> Grade:
        """Grade the function, class or dict that the starter asks for."""

    def key(self) -> str:
        """The working behind the solution."""
        return ""

    def _file(self, solved: bool) -> str:
        header = f'EXERCISE = "{self.name}"\nSEED = {self.seed}'
        task = f"{self.title}\n\n{textwrap.fill(self.task, 92)}"
        how = "To check your work: tinygrad-mlp exercise check THIS_FILE"
        parts = [_commented(f"{task}\n\n{how}"), header, self.source(solved).strip()]
        if solved and (key := self.key()):
            parts.append(_commented(key))
        return "\n\n".join(parts) + "\n"

    @property
    def starter(self) -> str:
        """A Python file with the task, and the gaps to fill."""
        return self._file(solved=False)

    @property
    def solution(self) -> str:
        """The same file solved, with the working in comments."""
        return self._file(solved=True)

    def check_source(self, source: str, filename: str = "<answer>") -> Grade:
        """Run a whole file, and grade the answer in it. This runs whatever the file holds."""
        namespace: dict[str, Any] = {"__name__": "submission"}
        exec(compile(source, filename, "exec"), namespace)
        if self.answer_name not in namespace:
            return Grade(False, 0.0, f"The file must define `{self.answer_name}`.")
        return self.check(namespace[self.answer_name])

    def __repr__(self) -> str:
        return self.starter

    def _repr_html_(self) -> str:
        how = (
            f"Copy this into a cell, complete it, and call <code>.check({self.answer_name})</code>."
        )
        code = escape(self.source(solved=False).strip())
        return (
            f"<h4>{escape(self.title)}</h4><p>{escape(self.task)}</p><p>{how}</p><pre>{code}</pre>"
        )


def _commented(text: str) -> str:
    return "\n".join(f"# {line}".rstrip() for line in text.splitlines())


def defined(source: str, name: str) -> Any:
    """Something defined by an exercise's own source."""
    namespace: dict[str, Any] = {}
    exec(source, namespace)
    return namespace[name]
