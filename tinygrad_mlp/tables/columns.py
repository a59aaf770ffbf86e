"""How a column becomes inputs of a network. All of it is learnt from the training rows."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..text import counted, listed
from ..training.scaling import Scaling
from . import cells
from .table import Table

MOST_CATEGORIES = 100
_DATE = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}|(\d\d?\W+)?"
    r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W+(\d\d?\W+)?\d{2,4}\b|\d\d?:\d\d",
    re.I,
)
_WITH_UNIT = re.compile(r"-?[\d.,]+ ?[^\d]{1,8}")
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])id$|^id[\W_]|^(row\.?names|index|no\.?|#|unnamed: 0)$|"
    r"(sample|row|case|serial|record|subject|patient|student|phone)[\W_]*(number|no|nr|id)\.?$)"
    r"|[a-z]I[dD]$"
)
_TIME_NAME = re.compile(r"(?i)(^|[\W_])(year|month|week|day|hour|time|age|t|x)s?($|[\W_])")


@dataclass
class Number:
    """A blank becomes `fill`, and then x becomes (x − mean) / scale."""

    name: str
    fill: float
    mean: float
    scale: float
    low: float
    high: float

    @classmethod
    def learn(cls, name: str, values: Any) -> Number:
        known = values[~np.isnan(values)]
        scaling = Scaling(known)
        facts = np.median(known), scaling.mean, scaling.spread, known.min(), known.max()
        return cls(name, *map(float, facts))

    @property
    def inputs(self) -> list[str]:
        return [self.name]

    def encode(self, table: Table, column: int, rows: Any, out: Any) -> list[str]:
        """Writes the inputs for these rows to `out`, and returns what the user should know."""
        values, is_stray = (x[rows] for x in table.numbers(column))
        with np.errstate(over="ignore"):
            scaled = (np.where(np.isnan(values), self.fill, values) - self.mean) / self.scale
        out[:, 0] = np.clip(scaled, -1e12, 1e12)  # the rest of float32's range is for the layers
        span, median = self.high - self.low, f"taken as the median, {self.fill:g}"
        notes = []
        if blanks := np.count_nonzero(np.isnan(values) & ~is_stray):
            notes.append(f"{counted(blanks, 'cell')} missing, and {median}.")
        for is_odd, what in (
            (is_stray, f"with no number, {median}"),
            (
                (values < self.low - span) | (values > self.high + span),
                "far outside the training range",
            ),
        ):
            if len(odd := rows[is_odd]):
                first = f"{listed([str(table.columns[column][odd[0]])])} on {table.place(odd[0])}"
                notes.append(
                    f"{counted(len(odd), 'cell')} {what}: {first}{', …' if len(odd) > 1 else '.'}"
                )
        return notes


@dataclass
class Category:
    """An input for each label: 1 or 0, less the label's share. An unseen label gives all 0s."""

    name: str
    #: "" stands for a missing cell.
    labels: list[str]
    shares: list[float]

    @property
    def inputs(self) -> list[str]:
        return [f"{self.name} = {label or 'missing'}" for label in self.labels]

    def encode(self, table: Table, column: int, rows: Any, out: Any) -> list[str]:
        texts, codes = cells.distinct(table.columns[column][rows])
        words = [_word(text) for text in texts]
        exact = {label: k for k, label in enumerate(self.labels)}
        loose = {cells.word_key(label): k for label, k in reversed(exact.items())}
        found = [exact.get(word, loose.get(cells.word_key(word), -1)) for word in words]
        places = np.array(found)[codes]
        out[:] = -np.array(self.shares)
        out[np.arange(len(rows)), places] += 1
        out[places < 0] = 0
        if unseen := [word for word, k in zip(words, found, strict=True) if k < 0]:
            return [
                f"{counted(np.count_nonzero(places < 0), 'cell')} with a category unseen or rare "
                f"in training, taken as average: {listed(word or 'blank' for word in unseen)}."
            ]
        return []


Column = Number | Category


def _word(text: str) -> str:
    return "" if (word := cells.tidy(text)) in cells.MISSING else word


def labels(column: Any) -> tuple[list[str], Any, list[str]]:
    """The labels in some cells, each cell's place among them, and notes on merged spellings."""
    texts, codes = cells.distinct(column)
    words, spellings = list(map(_word, texts)), defaultdict[str, Counter[str]](Counter)
    for word, count in zip(words, np.bincount(codes).tolist(), strict=True):
        spellings[cells.word_key(word)][word] += count
    usual, merged = {}, []
    for counts in spellings.values():
        first, most = counts.most_common(1)[0]
        for word, count in counts.items():
            # The genotypes AA and Aa differ, but a rare m among many M's is a slip.
            is_own = len(word) <= 2 and word.isalpha() and count >= 0.1 * most
            usual[word] = word if is_own else first
            merged += [f"{word!r} counts as {first!r}."] * (usual[word] != word)
    found = sorted(set(usual.values()), key=_in_order)
    place = {label: k for k, label in enumerate(found)}
    return found, np.array([place[usual[word]] for word in words])[codes], merged[:10]


def _in_order(label: str) -> tuple[float, str, str]:
    return min(cells.readings(label).values(), default=np.inf), label.casefold(), label


def holds_numbers(table: Table, column: int, rows: Any) -> bool:
    """Whether any words in a column are slips among numbers, rather than categories."""
    values, is_stray = (x[rows] for x in table.numbers(column))
    known, strays = values[~np.isnan(values)], np.count_nonzero(is_stray)
    if strays <= max(1, 0.05 * len(known)):
        return bool(len(known) > strays)
    words = cells.distinct(table.columns[column][rows[is_stray]])[0]
    return len(np.unique(known)) > max(10, 4 * len(words))


def learn(table: Table, column: int, rows: Any, keep: bool) -> tuple[Column | str, list[str]]:
    """How to encode a column or else why to drop it, and notes. `keep` spares an identifier."""
    name = table.names[column]
    if holds_numbers(table, column, rows):
        values = table.numbers(column)[0][rows]
        number = Number.learn(name, values)
        if number.low < number.high:
            return (not keep and _unusable_numbers(name, values)) or number, []
        if not np.isnan(values).any() or len(cells.distinct(table.columns[column][rows])[0]) > 2:
            return "it is constant", []
    found, codes, notes = labels(table.columns[column][rows])
    counts = np.bincount(codes)
    if len(found) == 1:
        return "it is constant" if found[0] else "it is empty", []
    filled = {label: count for label, count in zip(found, counts.tolist(), strict=True) if label}
    if not keep and (reason := _unusable_words(name, filled)):
        return reason, []
    chosen = sorted(np.argsort(-counts, kind="stable")[:MOST_CATEGORIES])
    return Category(name, [found[k] for k in chosen], (counts[chosen] / len(rows)).tolist()), notes


def _unusable_numbers(name: str, values: Any) -> str:
    known = values[~np.isnan(values)]
    if len(known) < 8 or (known % 1).any():
        return ""
    different = len(np.unique(known))
    if _ID_NAME.search(name) and different > len(known) / 4:
        return "it is an identifier"
    # With some rows held out, the numbers of the others have gaps.
    if different == len(known) > np.ptp(known) / 2.2 and not _TIME_NAME.search(name):
        steps = np.diff(known)
        if len(known) >= 30 or (steps > 0).all():
            return "it numbers the rows"
    return ""


def _unusable_words(name: str, counts: dict[str, int]) -> str:
    some, total = list(counts)[:: 1 + len(counts) // 200], sum(counts.values())
    if np.mean([bool(_DATE.match(word)) for word in some]) > 0.8:
        return "it holds dates or times"
    if len(counts) > 12 and np.mean([bool(_WITH_UNIT.fullmatch(word)) for word in some]) > 0.8:
        return f"its numbers have units, as in {some[0]!r}; put the unit in the header instead"
    is_prose = np.mean([len(word.split()) for word in some]) >= 4
    if is_prose and np.mean([count <= 2 for count in counts.values()]) > 1 / 3:
        return "it is free text"
    if len(counts) > max(total / (4 if _ID_NAME.search(name) else 2), min(10, total - 1)):
        return f"it is an identifier or free text, with {len(counts):,} values in {total:,} rows"
    return ""


def encode(
    table: Table, columns: list[Column], places: list[int], rows: Any
) -> tuple[Any, list[str]]:
    """The network's inputs for some rows, and notes. `places` tell where each column is."""
    X, notes, start = np.empty((len(rows), width(columns)), np.float32, "F"), [], 0
    for column, place in zip(columns, places, strict=True):
        part = X[:, start : (start := start + len(column.inputs))]
        notes += [f"{column.name!r}: {note}" for note in column.encode(table, place, rows, part)]
    return np.ascontiguousarray(X), notes


def width(columns: list[Column]) -> int:
    return sum(len(column.inputs) for column in columns)
