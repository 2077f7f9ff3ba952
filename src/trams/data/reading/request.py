"""What the caller knows about the table in a file."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from trams.core.errors import InputError, check_choice, quoted
from trams.data.reading.cells import tidy


@dataclass(frozen=True)
class Request:
    """Cells of `as_text` columns never become numbers, nor of `as_codes` if two would merge."""

    path: Path
    wanted: Collection[str] = ()
    table: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    labels: bool = True
    as_text: Collection[str] = ()
    as_codes: Collection[str] = ()
    keep_empty_rows: bool = False

    @cached_property
    def _by_lowercase(self) -> dict[str, str]:
        return {tidy(name).lower(): tidy(name) for name in self.wanted}

    def count_wanted(self, names: Collection[str]) -> int:
        return len(self._by_lowercase.keys() & {tidy(name).lower() for name in names})

    def as_wanted(self, names: Sequence[str]) -> list[str]:
        """With the caller's letter case, unless the file has that name too."""
        spelt, present = (self._by_lowercase.get(name.lower(), name) for name in names), set(names)
        pairs = zip(names, spelt, strict=True)
        return [name if own in present or name in self.wanted else own for name, own in pairs]

    def choose(self, what: str, names: Mapping[str, Collection[str]]) -> str:
        """One of several tables, given the names in each: that asked for, or the likeliest."""
        if self.table is not None:
            check_choice(what, self.table, names)
            return self.table
        found = {name: self.count_wanted(own) for name, own in names.items() if own}
        best = [name for name, count in found.items() if count == max(found.values())]
        if not best:
            raise InputError(f"{self.path} holds no table.")
        if len(best) > 1:
            raise InputError(
                f"{self.path} has the {what}s {quoted(best, 12)}. Name one with --table, or in "
                "Python with table=."
            )
        return best[0]
