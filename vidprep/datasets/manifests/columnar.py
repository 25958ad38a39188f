"""Rows held column by column. A column can be checked or converted with one call, and pickles fast."""

import itertools
import operator
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import NoneType
from typing import Any, Self, TypeVar

_Result = TypeVar("_Result")


@dataclass(frozen=True, slots=True)
class Columns:
    length: int
    cells: dict[str, Sequence[Any]]  # None where a row lacks the key
    keys: Sequence[tuple[str, ...]] | None = None  # of each row, where rows differ in them or in their order

    @classmethod
    def of(cls, rows: Sequence[Mapping[str, Any]]) -> Self:
        keys = list(map(tuple, rows))
        are_alike = keys[1:] == keys[:-1]  # which is faster to find than their hashes
        distinct = {each: each for each in (keys[:1] if are_alike else keys)}
        names = dict.fromkeys(itertools.chain.from_iterable(distinct))
        if len(distinct) > 1:
            cells: dict[str, Sequence[Any]] = {name: [row.get(name) for row in rows] for name in names}
            return cls(len(rows), cells, [distinct[each] for each in keys])
        return cls(len(rows), {name: list(map(operator.itemgetter(name), rows)) for name in names})

    @classmethod
    def merged(cls, parts: Sequence[tuple[Sequence[int], Self]]) -> Self:
        """From parts whose rows have the same keys, each with the places of its rows."""
        if len(parts) == 1:
            return parts[0][1]
        length = sum(part.length for _, part in parts)
        cells: dict[str, Any] = {name: [None] * length for _, part in parts for name in part.cells}
        keys: list[tuple[str, ...]] = [()] * length
        for places, part in parts:
            columns = [(cells[name], column) for name, column in part.cells.items()]
            for target, column in [(keys, [tuple(part.cells)] * part.length), *columns]:
                for at, cell in zip(places, column, strict=True):
                    target[at] = cell
        return cls(length, cells, keys)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        if self.keys is None and self.cells:
            return (dict(zip(self.cells, row, strict=True)) for row in zip(*self.cells.values(), strict=True))
        return map(self.__getitem__, range(self.length))

    def __getitem__(self, at: int) -> dict[str, Any]:
        return {name: self.cells[name][at] for name in (self.cells if self.keys is None else self.keys[at])}

    def column(self, name: str | None) -> Sequence[Any]:
        return self.cells[name] if name is not None and name in self.cells else [None] * self.length

    def take(self, places: Sequence[int]) -> "Columns":
        """Without the columns that none of these rows has."""
        keys = None if self.keys is None else taken(self.keys, places)
        distinct = dict.fromkeys([tuple(self.cells)] if keys is None else keys)
        cells = {name: taken(self.cells[name], places) for name in dict.fromkeys(itertools.chain(*distinct))}
        return Columns(len(places), cells, keys if len(distinct) > 1 else None)

    def only(self, name: str) -> "Columns":
        return self.without(self.cells.keys() - {name})

    def without(self, names: Collection[str]) -> "Columns":
        cells = {name: each for name, each in self.cells.items() if name not in names}
        if self.keys is None:
            return Columns(self.length, cells)
        kept = {keys: tuple(each for each in keys if each in cells) for keys in set(self.keys)}
        return Columns(self.length, cells, [kept[each] for each in self.keys])


def taken(cells: Sequence[_Result], places: Sequence[int]) -> Sequence[_Result]:
    return cells if places == range(len(cells)) else [cells[at] for at in places]


def repeated(counts: Sequence[int]) -> Sequence[int]:
    """Each place as often as its count says."""
    if set(counts) == {1}:
        return range(len(counts))
    return [at for at, count in enumerate(counts) for _ in range(count)]


def places_by_value(cells: Iterable[Any]) -> dict[Any, list[int]]:
    places: dict[Any, list[int]] = {}
    for at, cell in enumerate(cells):
        places.setdefault(cell, []).append(at)
    return places


def types_in(cells: Iterable[Any]) -> set[type]:
    return set(map(type, cells))


def map_distinct(function: Callable[[Any], _Result], cells: Sequence[Any]) -> list[_Result]:
    """As `map`, with one call for each distinct value where equal cells are the same: 1 also equals 1.0."""
    types = types_in(cells)
    if types == {NoneType}:  # a column that the table lacks
        return [function(None)] * len(cells)
    if not types <= {str, int, NoneType}:
        return list(map(function, cells))
    results = {each: function(each) for each in dict.fromkeys(cells)}
    return list(map(results.__getitem__, cells))
