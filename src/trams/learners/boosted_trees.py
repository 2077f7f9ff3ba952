"""LightGBM's trees as a base learner. They are kept as our own, so a model opens without it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from trams.core.arrays import Floats, Ints
from trams.core.errors import needs_extra
from trams.data.table import Table
from trams.learners.binning import Binning, Codes
from trams.learners.trees import LEAF, Trees

_CHUNK_LEAVES = 2_000_000
_THREADED_VALUES = 100_000


@dataclass(frozen=True, eq=False)
class TreeSum:
    binning: Binning
    trees: Trees
    values: Floats  # of each node
    outputs: Floats  # (trees, outputs): 1 where a tree adds to an output

    def predict(self, table: Table) -> Floats:
        codes, found = self.binning.codes(table), np.zeros((len(table), self.outputs.shape[1]))
        size = max(1, _CHUNK_LEAVES // max(len(self.outputs), 1))
        for start in range(0, len(table), size):
            leaves = self.trees.leaves(self.binning, codes[:, start : start + size])
            found[start : start + size] = self.values[leaves].T @ self.outputs
        return found

    def check(self) -> None:
        self.trees.check(self.binning)
        if (len(self.values), len(self.outputs)) != (len(self.trees.nodes), len(self.trees.roots)):
            raise ValueError("its trees do not match their values")


class BoostedTrees:
    """One booster for each fold and output, all on one binned table."""

    def __init__(
        self,
        binning: Binning,
        codes: Codes,
        shape: tuple[int, int],
        options: dict[str, Any],
        seed: int,
    ) -> None:
        with needs_extra("boost"):
            import lightgbm
        fixed = {
            "objective": "custom",
            "metric": "None",
            "learning_rate": 1.0,
            "lambda_l2": 1.0,
            "max_delta_step": 3.0,
            "min_data_in_bin": 1,
            "max_bin": 256,
            "feature_pre_filter": False,
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
        }
        options = fixed | options | ({"num_threads": 1} if codes.size < _THREADED_VALUES else {})
        values = np.where(codes.T == 0, np.float32("nan"), codes.T)
        unordered = np.flatnonzero(binning.is_unordered).tolist()
        data = lightgbm.Dataset(
            values, np.zeros(len(values)), categorical_feature=unordered, params=options
        )
        self._binning, self._shape, self._scale, self._rates = binning, shape, 1.0, []  # type: ignore[var-annotated]
        self._is_splittable = bool(np.ptp(codes, axis=1).any())
        self._boosters = [
            lightgbm.Booster(options | {"seed": seed + k}, data)
            for k in range(np.prod(shape) * self._is_splittable)
        ]
        self._sums = np.zeros((np.prod(shape), len(values)))
        self._steps: list[list[int]] = [
            [] for _ in self._boosters
        ]  # at which each of its trees grew

    def step(self, gradient: Floats, curvature: Floats, rates: Floats) -> Floats:
        """The change in the (folds, outputs, rows) values, from weighted derivatives by them."""
        change = np.zeros(gradient.shape)
        for k, booster in enumerate(self._boosters):
            own = np.unravel_index(k, self._shape)
            derivatives = (
                np.negative(gradient[own], dtype=np.float32),
                curvature[own].astype(np.float32),
            )
            booster.update(fobj=lambda *_, given=derivatives: given)
            if booster.num_trees() > len(self._steps[k]):
                self._steps[k].append(len(self._rates))

                def read(sums: Floats, _: Any, k: int = k, own: Any = own) -> list[Any]:
                    np.subtract(sums, self._sums[k], out=change[own])
                    self._sums[k] = sums
                    return []

                booster.eval_train(read)
        self._rates.append(rates / self._scale)
        change *= rates[:, None]
        return change

    def rescale(self, factor: float) -> None:
        self._scale *= factor

    def result(self, n_steps: int, scale: float) -> tuple[TreeSum, Ints]:
        """The folds' average after so many steps, and how many splits each feature has."""
        parts = [Trees(np.empty(0, np.int64), np.empty((0, 4), np.int32), np.empty(0, bool))]
        values, outputs = [np.empty(0)], []
        for k, booster in enumerate(self._boosters):
            steps, output = [step for step in self._steps[k] if step < n_steps], k % self._shape[1]
            texts = booster.model_to_string(len(steps)).split("\nTree=")[1:] if steps else []
            for step, text in zip(steps, texts, strict=True):
                tree, own = _read_tree(text, self._binning)
                parts.append(tree)
                values.append(own * (self._rates[step][output] * scale / self._shape[0]))
                outputs.append(output)
        trees = Trees.joined(parts, self._binning)
        counts = np.bincount(trees.nodes[:, 0] + 1, minlength=len(self._binning.sizes) + 1)[1:]
        return TreeSum(
            self._binning, trees, np.concatenate(values), np.eye(self._shape[1])[outputs]
        ), counts


def _read_tree(text: str, binning: Binning) -> tuple[Trees, Floats]:
    """From LightGBM's model text, where the child -k - 1 is leaf k."""
    fields = dict(line.split("=", 1) for line in text.partition("\n\n")[0].splitlines()[1:])

    def numbers(name: str, kind: type = int) -> Any:
        return np.array(fields.get(name, "").split(), kind)

    features, leaves, kinds = (
        numbers("split_feature"),
        numbers("leaf_value", float),
        numbers("decision_type"),
    )
    inner, thresholds = len(features), np.clip(numbers("threshold", float), 0, 2**16).astype(int)
    nodes = np.full((inner + len(leaves), 4), LEAF, np.int32)
    children = np.column_stack([numbers("left_child"), numbers("right_child")])
    nodes[:inner, 0], nodes[:inner, 2:] = (
        features,
        np.where(children < 0, inner - 1 - children, children),
    )
    # Where training had no missing value, it follows the more rows.
    counts = np.r_[numbers("internal_count"), numbers("leaf_count")]
    is_larger = counts[nodes[:inner, 2]] > counts[nodes[:inner, 3]] if inner else kinds > 0
    nodes[:inner, 1] = 2 * thresholds + np.where(kinds >> 2 == 2, kinds >> 1 & 1, is_larger)
    subsets, ends, words = (
        [np.empty(0, bool)],
        numbers("cat_boundaries"),
        numbers("cat_threshold", np.uint32),
    )
    for node in np.flatnonzero(kinds & 1):
        own = (
            words[ends[thresholds[node]] : ends[thresholds[node] + 1]].astype("<u4").view(np.uint8)
        )
        nodes[node, 1] = sum(map(len, subsets))
        subsets.append(
            np.unpackbits(own, count=binning.sizes[features[node]], bitorder="little") > 0
        )
    return Trees(np.zeros(1, np.int64), nodes, np.concatenate(subsets)), np.r_[
        np.zeros(inner), leaves
    ]
