"""Estimators as JSON and numbered parts, and back.

Only the classes named in `TYPES` can come out of a file. Their tags and their fields are the
file format: changing either needs a new format version. A new field has a default that
means what older files meant; any other change needs a migration.
"""

import dataclasses
import importlib
import io
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from trams.storage.field_types import check_fields

_RECORDS = {
    "core.axes": ["Axis"],
    "core.banded": ["BorderedBand"],
    "core.bases": ["BernsteinBasis", "LinearBasis", "OrdinalBasis", "SplineBasis"],
    "core.domain": ["Domain"],
    "core.newton": ["Convergence"],
    "core.predictor": ["Predictor", "Standardiser"],
    "data.design": ["Design", "Factor"],
    "data.encoder": ["Encoder"],
    "data.interacting": ["Interacting"],
    "data.random_terms": ["RandomDesign"],
    "deep.backbone": ["Backbone"],
    "deep.cnn": ["CNN", "ImageBranch"],
    "deep.dctm": ["DCTM"],
    "deep.deepsurv": ["DeepSurv"],
    "data.features": ["Features"],
    "deep.mlp": ["MLP", "TableBranch"],
    "deep.own_modules": ["OwnBranch", "OwnModule"],
    "deep.pretrained": ["FrozenBranch", "Pretrained", "TunedBranch"],
    "deep.trained": ["Trained"],
    "evaluation.ensemble": ["Ensemble"],
    "evaluation.conformal": ["Conformal"],
    "inference.covariance": ["Information"],
    "learners.ascent": ["Boosted"],
    "learners.binning": ["Binning"],
    "learners.boosted_trees": ["TreeSum"],
    "learners.boosting": ["Booster", "ConditionalBoosting", "Shape", "ShiftBoosting"],
    "learners.components": ["Additive", "Expansion"],
    "learners.family": ["Family", "Terms"],
    "learners.forest": ["Forest", "TransformationForest"],
    "learners.growing": ["Members"],
    "learners.partitioning": ["Node", "Tree"],
    "learners.path": ["Path"],
    "learners.penalised": ["ElasticNet", "Lasso", "Ridge"],
    "learners.standardised": ["Standardised"],
    "learners.tree": ["TransformationTree"],
    "learners.trees": ["Trees"],
    "models.competing": ["CompetingRisks"],
    "models.coordinates": ["Coordinates"],
    "models.fitted": ["Evidence", "Fitted", "LikelihoodRatio"],
    "models.joint_fitting": ["Dependence"],
    "models.model": ["Columns"],
    "models.multivariate": ["Multivariate"],
    "models.named": [
        *("BoxCox", "Colr", "Coxph", "Lehmann", "Lm", "Polr", "Survreg", "TransformationModel")
    ],
    "models.random_effects": ["RandomEffects"],
    "models.spec": ["Spec"],
}
TYPES = {tag: f"trams.{module}" for module, tags in _RECORDS.items() for tag in tags}


def encode(value: Any, parts: dict[bytes, int]) -> Any:
    """The JSON form of a value. Its arrays and raw bytes are numbered in `parts`, once each."""
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and not value.ndim):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray | bytes):
        kind, content = (
            ("bytes", value) if isinstance(value, bytes) else ("array", _array_bytes(value))
        )
        return {kind: parts.setdefault(content, len(parts))}
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return None  # the state of a generator is no part of a model
    if isinstance(value, list | tuple):
        items = [encode(item, parts) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if hasattr(value, "items"):
        return {"dict": [[encode(key, parts), encode(item, parts)] for key, item in value.items()]}
    tag = type(value).__name__
    if TYPES.get(tag) != type(value).__module__:
        raise TypeError(f"A model file cannot hold a {tag}.")
    if hasattr(value, "get_params"):
        is_fitted = any(name.endswith("_") for name in vars(value))
        return {
            "estimator": tag,
            "options": _each(encode, value._options(), parts),
            "state": _each(encode, value._state(), parts) if is_fitted else None,
        }
    fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return {"record": tag, "fields": _each(encode, fields, parts)}


def decode(node: Any, read: Callable[[int], bytes]) -> Any:
    match node:
        case list():
            return [decode(item, read) for item in node]
        case {"float": text}:
            return float(text)
        case {"tuple": items}:
            return tuple(decode(item, read) for item in items)
        case {"dict": pairs}:
            return {decode(key, read): decode(item, read) for key, item in pairs}
        case {"bytes": number}:
            return read(number)
        case {"array": number}:
            return _bytes_array(read(number))
        case {"record": tag, "fields": fields}:
            values = _each(decode, fields, read)
            check_fields(_type(tag), values)
            return _type(tag)(**values)
        case {"estimator": tag, "options": options, "state": state}:
            estimator = _type(tag)(**_each(decode, options, read))
            if state is not None:  # else it is the template of an ensemble
                estimator._restore(_each(decode, state, read))
            return estimator
        case dict():
            raise ValueError("it holds an unknown kind of entry")
    return node


def records(node: Any, tag: str) -> Iterator[dict[str, Any]]:
    """The fields, still encoded, of every such record."""
    if isinstance(node, dict) and node.get("record") == tag:
        yield node["fields"]
    for child in node.values() if isinstance(node, dict) else node:
        if isinstance(child, dict | list):
            yield from records(child, tag)


def _each(convert: Callable[[Any, Any], Any], named: dict[str, Any], parts: Any) -> dict[str, Any]:
    return {name: convert(value, parts) for name, value in named.items()}


def _type(tag: str) -> Any:
    if tag not in TYPES:
        raise ValueError(f"it holds the unknown type {tag!r}")
    return getattr(importlib.import_module(TYPES[tag]), tag)


def _array_bytes(array: np.ndarray[Any, Any]) -> bytes:
    buffer = io.BytesIO()
    np.lib.format.write_array(buffer, array, version=(1, 0), allow_pickle=False)
    return buffer.getvalue()


def _bytes_array(content: bytes) -> np.ndarray[Any, Any]:
    """Unlike `numpy.load`, this never allocates what the header merely claims."""
    buffer = io.BytesIO(content)
    np.lib.format.read_magic(buffer)
    shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(buffer)
    if dtype.kind not in "biuf":
        raise ValueError("it holds an array that is not numeric")
    values = np.frombuffer(content, dtype, offset=buffer.tell())
    return values.reshape(shape, order="F" if fortran_order else "C")  # shared, read-only
