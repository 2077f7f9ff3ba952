"""What everything that is fitted shares: checked options, saving, and its look in a notebook."""

import inspect
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, Self

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from trams.core.errors import InputError, suggestion
from trams.storage.model_file import save


class Model(BaseEstimator, ABC):  # type: ignore[misc]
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
    def _state(self) -> dict[str, Any]:
        """The fitted attributes that a model file holds."""

    def _options(self) -> dict[str, Any]:
        """The options that a model file holds."""
        return dict(self.get_params(deep=False))

    def _attach(self, modules: Mapping[str, Any]) -> None:
        """After loading, take the user's own modules, which no file holds."""

    def _restore(self, state: dict[str, Any]) -> None:
        """Take on a state from a file, raising if it is not one that a fit could have left."""
        self.__dict__.update(state)

    def _fitted_attribute(self, name: str) -> Any:
        if name not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return vars(self)[name]

    def _forget(self) -> None:
        """So that a fit that fails does not leave the previous one looking current."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, without its training rows, to a file that `trams.load` opens."""
        self._state()  # refuses a model that is not fitted
        save(self, path)

    def __dir__(self) -> list[str]:
        """scikit-learn reads every listed attribute, and some refuse, as `se_` may."""
        names = []
        for name in object.__dir__(self):
            with suppress(AttributeError, InputError):
                getattr(self, name)
                names.append(name)
        return names

    def _repr_html_inner(self) -> str:
        """In a notebook, a fitted model shows its summary if it has one."""
        try:
            return str(self.summary()._repr_html_())
        except (AttributeError, InputError):  # NotFittedError is the first of these
            return str(super()._repr_html_inner())

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        as_html = {"text/html": self._repr_html_()} if hasattr(self, "_repr_html_") else {}
        return {"text/plain": repr(self)} | as_html

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags
