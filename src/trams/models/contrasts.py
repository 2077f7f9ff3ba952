"""Linear combinations of the coefficients, with simultaneous intervals."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import scipy.special

from trams.core.arrays import Floats
from trams.core.domain import as_floats
from trams.core.errors import InputError, check_level, quoted, suggestion
from trams.data import limits
from trams.data.columns import Numbers
from trams.data.expressions import evaluate, parse
from trams.data.table import Table
from trams.inference.max_normal import MaxNormal
from trams.models.fitted import Fitted
from trams.models.spec import checked_values


@dataclass(frozen=True)
class Contrasts:
    """`matrix` is over the shift's and then the scale's coefficients; `values` are tested."""

    labels: list[Any]
    matrix: Floats
    values: Floats

    @classmethod
    def of(cls, fitted: Fitted, given: Any) -> "Contrasts":
        names = fitted.coefficient_names
        if isinstance(given, pd.DataFrame) and not isinstance(given.columns, pd.RangeIndex):
            items = list(given.iterrows())
        elif isinstance(given, str | pd.Series) or (
            isinstance(given, Mapping) and all(map(pd.api.types.is_number, given.values()))
        ):
            items = [(given if isinstance(given, str) else 0, given)]
        elif isinstance(given, Mapping):
            items = list(given.items())
        elif isinstance(given, list | tuple) and any(
            isinstance(own, str | Mapping) for own in given
        ):
            items = [(own if isinstance(own, str) else i, own) for i, own in enumerate(given)]
        else:
            lines = np.atleast_2d(as_floats(given, "Contrasts"))
            labels = given.index if isinstance(given, pd.DataFrame) else range(len(lines))
            items = list(zip(labels, lines, strict=True))
        limits.check_limit("contrasts", len(items), limits.CONTRASTS)
        if not items:
            raise InputError("Give at least one contrast.")
        parsed = [_line(own, names, len(fitted.predictor.shift)) for _, own in items]
        return cls([label for label, _ in items], *map(np.array, zip(*parsed, strict=True)))

    @classmethod
    def pairwise(cls, fitted: Fitted, term: str) -> "Contrasts":
        """Each level of a factor against each earlier one."""
        design = fitted.encoder.shift
        factors = {f.name: f for f in design.factors if f.levels and f.name in design.terms}
        if term not in factors:
            raise InputError(f"The shift has no factor {term!r}. {suggestion(term, factors)}")
        factor, levels = factors[term], factors[term].levels or ()
        if sum(design.factors[i] is factor for own in design.products for i, _ in own) > 1:
            raise InputError(
                f"{term!r} is in an interaction, so its levels have no single difference. Write "
                "the contrasts out by name."
            )
        limits.check_limit("contrasts", len(levels) * (len(levels) - 1) // 2, limits.CONTRASTS)
        coding = factor.coding
        if isinstance(coding, int):
            coding = np.delete(np.eye(len(levels)), coding, axis=1)
        pairs = list(combinations(range(len(levels)), 2))
        matrix = np.zeros((len(pairs), len(fitted.coefficient_names)))
        matrix[:, design.terms[term]] = [coding[b] - coding[a] for a, b in pairs]
        return cls([f"{levels[b]} - {levels[a]}" for a, b in pairs], matrix, np.zeros(len(pairs)))

    def estimated(self, fitted: Fitted, covariance: Floats) -> tuple[Floats, Floats]:
        """The contrasts' estimates and covariance, from the coefficients' covariance."""
        own = self.matrix @ covariance @ self.matrix.T
        empty = [label for label, v in zip(self.labels, own.diagonal(), strict=True) if not v > 0]
        if empty:
            raise InputError(f"The contrast {quoted(empty)} involves no free coefficient.")
        return self.matrix @ fitted.coefficients, own

    def table(
        self, fitted: Fitted, covariance: Floats, level: float, simultaneous: bool
    ) -> pd.DataFrame:
        check_level(level)
        estimates, own = self.estimated(fitted, covariance)
        errors = np.sqrt(own.diagonal())
        largest = MaxNormal(own if simultaneous else np.ones((1, 1)))
        critical, z = largest.critical_value(level), (estimates - self.values) / errors
        columns = {
            "estimate": estimates,
            "lower": estimates - critical * errors,
            "upper": estimates + critical * errors,
            "se": errors,
            "z": z,
            "p": [largest.sf(abs(size)) for size in z],
            "unadjusted_p": 2 * scipy.special.ndtr(-np.abs(z)),
        }
        table = pd.DataFrame(columns, self.labels)
        table.attrs["critical_value"] = critical
        return table


def _line(given: Any, names: list[str], n_shift: int) -> tuple[Floats, float]:
    if isinstance(given, str):
        return _parsed(given, names)
    if hasattr(given, "items") and not isinstance(getattr(given, "index", None), pd.RangeIndex):
        weights = checked_values("A contrast", given)
        for name in weights.keys() - set(names):
            raise _unknown(name, names)
        return np.array([weights.get(name, 0.0) for name in names]), 0.0
    line = as_floats(given, "Contrasts")
    if line.shape != (n_shift,) or not np.isfinite(line).all():
        raise InputError(
            f"Each contrast needs {n_shift} finite numbers, one for each of "
            f"{quoted(names[:n_shift])}, not {given!r}."
        )
    return np.pad(line, (0, len(names) - n_shift)), 0.0


def _unknown(name: str, names: list[str]) -> InputError:
    return InputError(f"The model has no coefficient {name!r}. {suggestion(name, names)}")


def _parsed(text: str, names: list[str]) -> tuple[Floats, float]:
    """A sum such as "a - 2 * b = 1". Names hold operators themselves, so they go first."""
    limits.check_limit("characters in a contrast", len(text), limits.FORMULA_LENGTH)
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"
    parts = re.split(rf"(?<![\w:\[])({longest_first})(?![\w:\[])", text)
    for stray in re.findall(
        r"(?!(?<=\d)[eE][-+\d])[^\s\d.+\-*/()=][^\s+*/=]*", " ".join(parts[::2])
    ):
        raise _unknown(stray, names)
    used = [names.index(name) for name in dict.fromkeys(parts[1::2])]
    parts[1::2] = [f" b{names.index(name)} " for name in parts[1::2]]
    left, _, right = "".join(parts).partition("=")
    # Its values at 0, at each unit vector, and at one more point, which shows if it is linear.
    probes = np.vstack([np.zeros(len(used)), np.eye(len(used)), -np.sqrt(2 + np.arange(len(used)))])
    table = Table.of_columns({f"b{i}": Numbers(own) for i, own in zip(used, probes.T, strict=True)})
    line = np.zeros(len(names))
    with suppress(InputError), np.errstate(all="ignore"):
        found = evaluate(parse(f"({left}) - ({right or 0})"), table)
        if isinstance(found, Numbers) and used:
            constant, *_, probed = found.values
            line[used] = found.values[1:-1] - constant
            if np.isclose(probed, constant + probes[-1] @ line[used], rtol=1e-9, atol=0):
                return line, -float(constant)
    raise InputError(
        f"Cannot read the contrast {text!r}. Write a sum of multiples of coefficients, such as "
        "'a - 2 * b' or 'a + b = 1'."
    )
