"""The options of `trams fit` that put its model inside a tree, a forest or a booster."""

from typing import Annotated, Any

from typer import Option

import trams
from trams.core.errors import InputError, check_choice

_LEARNERS = {
    "tree": "TransformationTree",
    "forest": "TransformationForest",
    "shift-boosting": "ShiftBoosting",
    "conditional-boosting": "ConditionalBoosting",
}
_NAMES = {
    "trees": "n_estimators",
    "steps": "n_steps",
    "base_learner": "learner",
    "min_leaf": "min_samples_leaf",
    "max_depth": "max_depth",
    "seed": "random_state",
}

Learner = Annotated[str | None, Option(metavar="NAME", help=", ".join(_LEARNERS) + ".")]
Features = Annotated[
    str | None,
    Option(metavar="A,B", help="The columns on which the learner lets the model depend."),
]
BaseLearner = Annotated[str | None, Option(help="For boosting: linear, spline or tree.")]
Trees = Annotated[int | None, Option(help="For a forest: how many trees.")]
Steps = Annotated[int | None, Option(help="For boosting; left out, validation chooses them.")]
MinLeaf = Annotated[int | None, Option(help="The fewest rows in a leaf.")]
MaxDepth = Annotated[int | None, Option(help="The most splits above a leaf.")]
Seed = Annotated[int | None, Option(help="For a forest or boosting; 0 if left out.")]


def around(model: Any, learner: str | None, features: list[str], **options: Any) -> Any:
    """The estimator to fit: the learner if there is one, else the model itself."""
    given = {name: value for name, value in options.items() if value is not None}
    if learner is None:
        for name in [*["features"] * bool(features), *given]:
            raise InputError(f"--{name.replace('_', '-')} belongs to --learner.")
        return model
    check_choice("learner", learner, _LEARNERS)
    if not features:
        raise InputError("Name the columns that the learner may use, as in --features age,stage.")
    estimator = getattr(trams, _LEARNERS[learner])(model, features)
    known = estimator.get_params(deep=False)
    for name in given:
        if _NAMES[name] not in known:
            raise InputError(f"--{name.replace('_', '-')} does not apply to a {learner}.")
    seeded = {"random_state": 0} if "random_state" in known else {}
    return estimator.set_params(**seeded | {_NAMES[name]: value for name, value in given.items()})
