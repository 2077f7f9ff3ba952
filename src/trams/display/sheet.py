"""A summary's layout, as text and as HTML."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from trams.display.text import printable, table, wrapped

Lines = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Sheet:
    title: str
    facts: dict[str, str]
    tables: Sequence[tuple[Lines, str]]  # each with its heading first, and what stands below it
    fit: Sequence[str] = ()
    notes: Sequence[str] = ()

    def text(self) -> str:
        width = max(map(len, self.facts), default=0) + 2
        head = [wrapped(text, f"  {name:<{width}}") for name, text in self.facts.items()]
        blocks = [
            "\n".join([self.title, *head]),
            *(f"{table(lines)}\n{wrapped(below)}".rstrip() for lines, below in self.tables),
            "\n".join(self.fit),
            *(wrapped(note, "Note: ") for note in self.notes),
        ]
        return "\n\n".join(filter(None, blocks))


class Shown(ABC):
    """Prints as text, and shows as tables in a notebook."""

    @abstractmethod
    def _sheet(self) -> Sheet: ...

    def _sheets(self) -> list[Sheet]:
        return [self._sheet()]

    def __repr__(self) -> str:
        return "\n\n\n".join(sheet.text() for sheet in self._sheets())

    def _repr_html_(self) -> str:
        return "".join(rendered("summary.html", sheet=sheet) for sheet in self._sheets())


@dataclass(frozen=True, repr=False)
class Sections(Shown):
    """The summaries of a model's `parts`, under one title."""

    title: str
    parts: Mapping[str, Shown]
    notes: Sequence[str] = ()

    def _sheet(self) -> Sheet:
        return Sheet(self.title, {}, (), notes=self.notes)

    def _sheets(self) -> list[Sheet]:
        return [self._sheet()] + [
            replace(own, title=f"{printable(name)}: {own.title}")
            for name, part in self.parts.items()
            for own in part._sheets()
        ]


@cache
def _templates() -> Any:
    import jinja2

    return jinja2.Environment(
        loader=jinja2.PackageLoader("trams.display"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def rendered(template: str, **values: Any) -> str:
    return str(_templates().get_template(template).render(values))
