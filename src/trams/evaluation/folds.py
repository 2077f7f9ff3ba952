"""Folds that keep groups together and never take a level away from the training rows."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from trams.core.arrays import Bools, Ints
from trams.core.errors import InputError, check_count
from trams.data.columns import Column, as_labels, is_missing

ALWAYS_TRAIN = -1


def fold_numbers(cv: Any, units: Ints, random_state: Any) -> Ints:
    """Each row's fold. `units` numbers the rows' groups from 0."""
    n_units = int(units.max(initial=0)) + 1
    if isinstance(cv, Integral):
        check_count("cv", cv, least=2, most=n_units)
        return (np.random.default_rng(random_state).permutation(n_units) % int(cv))[units]
    if hasattr(cv, "split"):
        try:
            cv = list(
                cv.split(units[:, None], **({"groups": units} if n_units < len(units) else {}))
            )
        except (TypeError, ValueError) as error:
            raise InputError(
                f"This splitter needs more than the rows ({error}). Pass its splits."
            ) from None
    if isinstance(cv, list) and cv and isinstance(cv[0], tuple):
        folds = np.full(len(units), ALWAYS_TRAIN)
        for number, (train, test) in enumerate(cv):
            if (folds[test] != ALWAYS_TRAIN).any() or len(train) + len(test) < len(units):
                raise InputError("Each split must test new rows, and train on all the others.")
            folds[test] = number
    elif np.shape(cv) == units.shape:
        folds = np.unique(np.asarray(cv), return_inverse=True)[1]
    else:
        raise InputError("cv is a number of folds, a scikit-learn splitter, or each row's fold.")
    if len(np.unique(np.column_stack([units, folds]), axis=0)) > n_units:
        raise InputError("These folds part the rows of a group, which would leak. Give a number.")
    return folds


def keeping_levels(folds: Ints, units: Ints, factors: Iterable[Column], usable: Bools) -> Ints:
    """Where a level lies wholly in one fold, its groups train in every fold and are not scored."""
    lost = np.zeros(len(folds), bool)
    for column in factors:
        known = usable & ~is_missing(column)
        codes = as_labels(column).codes
        pairs = np.unique(np.column_stack([codes[known], folds[known]]), axis=0)
        lost |= known & np.isin(codes, np.flatnonzero(np.bincount(pairs[:, 0]) == 1))
    return np.where(np.isin(units, units[lost]), ALWAYS_TRAIN, folds)
