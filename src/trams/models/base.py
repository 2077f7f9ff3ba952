"""What every estimator shares: prediction, scoring and saving, all through its distributions."""

import inspect
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from trams.core.arrays import Floats
from trams.core.distribution import Distribution
from trams.core.errors import InputError, suggestion
from trams.storage.model_file import save


class Estimator(BaseEstimator, ABC):  # type: ignore[misc]
    def __new__(cls, *args: Any, **options: Any) -> Self:
        cls._check_options(options)
        return super().__new__(cls)  # type: ignore[no-any-return]

    @classmethod
    def _check_options(cls, names: Iterable[str]) -> None:
        known = list(inspect.signature(cls.__init__).parameters)[1:] if names else []
        for name in names:
            if name.partition("__")[0] not in known:
                raise InputError(
                    f"{cls.__name__} has no option {name!r}. {suggestion(name, known)}"
                )

    def set_params(self, **options: Any) -> Self:
        self._check_options(options)
        super().set_params(**options)
        return self

    @abstractmethod
    def predict_distribution(self, X: Any) -> Distribution:
        """One distribution for each row. The response need not be among the columns."""

    @abstractmethod
    def _log_likelihood(self, X: Any, y: Any, sample_weight: Any) -> tuple[Floats, Floats | None]:
        """Each row's log-likelihood, NaN where it is incomplete, and the weights of the others."""

    @abstractmethod
    def _state(self) -> dict[str, Any]:
        """The fitted attributes that a model file holds."""

    def _restore(self, state: dict[str, Any]) -> None:
        """Take on a state from a file, raising if it is not one that a fit could have left."""
        self.__dict__.update(state)

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's median."""
        return self.predict_distribution(X).median()

    def score_samples(self, X: Any, y: Any = None) -> Floats:
        """Each row's log-likelihood; NaN for a row with a missing value."""
        return self._log_likelihood(X, y, None)[0]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-likelihood of the complete rows. Higher is better."""
        values, weights = self._log_likelihood(X, y, sample_weight)
        complete = ~np.isnan(values)
        if not complete.any():
            raise InputError("No row is complete, so there is nothing to score.")
        return float(
            np.average(values[complete], weights=None if weights is None else weights[complete])
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, without its training rows, to a file that `trams.load` opens."""
        save(self, path)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags
