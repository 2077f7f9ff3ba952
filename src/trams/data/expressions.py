"""The expressions inside a formula.

They look like Python, but Python never runs them: this module interprets a short list of syntax
and functions, and refuses everything else before it evaluates anything.
"""

import ast
import keyword
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from typing import Any

import numpy as np

from trams.core.errors import FormulaError, InputError, suggestion
from trams.data import limits
from trams.data.columns import Column, Labels, Numbers, is_missing
from trams.data.dates import SPANS, days_between, holds_dates
from trams.data.table import Table
from trams.data.text_columns import check_compared, numbers_of
from trams.data.transforms import CONTRASTS, ELEMENTWISE, LEARNED, Learned, categorical

_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_LOGIC: dict[type, Callable[..., Any]] = {
    ast.BitAnd: np.logical_and,
    ast.And: np.logical_and,
    ast.BitOr: np.logical_or,
    ast.Or: np.logical_or,
    ast.Invert: np.logical_not,
    ast.Not: np.logical_not,
}
_COMPARISONS: dict[type, Callable[..., Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda value, options: np.isin(value, options),
    ast.NotIn: lambda value, options: ~np.isin(value, options),
}
WRAPPERS = ("Surv", "Interval", "Count", "offset")  # allowed only around a whole expression
_FUNCTIONS = (*ELEMENTWISE, *LEARNED, *CONTRASTS, *SPANS, "C", "I")
_CONSTANTS = {"np.inf": np.inf, "np.pi": np.pi, "np.nan": np.nan}
_FROM_R = {
    "strata": "Write strata as `response | 0 + C(stratum) ~ terms`.",
    "cluster": "Pass clusters as groups, with weight_type='sampling'.",
    **dict.fromkeys(("factor", "as.factor", "ordered", "relevel"), "Write C(x)."),
    **dict.fromkeys(("ns", "rcs"), "For a natural spline, write cr(x, df=4)."),
    "pspline": "For a penalised spline, write s(x).",
    "frailty": "For a shared frailty, write (1 | group).",
}
_DEPTH = 150  # of the syntax tree, which a long sum deepens without any bracket

STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
BACKTICKED = r"`[^`]*`"
_NAMES = re.compile(rf"{STRING}|{BACKTICKED}|(?<![\w.])[^\W\d][\w.]*")


@dataclass(frozen=True)
class Expression:
    text: str  # normalised as formulaic does, so that it names the design's columns
    tree: ast.expr
    variables: tuple[str, ...]

    @cached_property
    def wrapper(self) -> str | None:
        name = _function(self.tree) if isinstance(self.tree, ast.Call) else None
        return name if name in WRAPPERS else None

    @cached_property
    def is_learned(self) -> bool:
        calls = (node for node in ast.walk(self.tree) if isinstance(node, ast.Call))
        return any(_function(call) in LEARNED for call in calls)

    @cached_property
    def is_smooth(self) -> bool:
        return isinstance(self.tree, ast.Call) and _function(self.tree) == "s"

    def arguments(self) -> tuple[list["Expression"], dict[str, "Expression"]]:
        assert isinstance(self.tree, ast.Call)
        named = {str(word.arg): _expression(word.value) for word in self.tree.keywords}
        return [_expression(argument) for argument in self.tree.args], named


def quote(name: str) -> str:
    """A column's name as it is written in an expression."""
    return (
        name
        if re.fullmatch(r"[^\W\d][\w.]*", name) and not keyword.iskeyword(name)
        else f"`{name}`"
    )


@lru_cache(maxsize=8192)
def parse(text: str) -> Expression:
    if re.fullmatch(r"`[^`]*`|[^\W\d][\w.]*", text):
        name = text.strip("`")
        return Expression(name, ast.Name(quote(name)), (name,))
    # Python knows neither backticks nor dots in names, so every name travels as a number.
    names: list[str] = []

    def numbered(match: re.Match[str]) -> str:
        if match[0][0] in "'\"" or keyword.iskeyword(match[0]):
            return match[0]
        names.append(match[0])
        return f" _{len(names) - 1} "

    if len(text) > limits.FORMULA_LENGTH:
        raise FormulaError(f"An expression is longer than {limits.FORMULA_LENGTH:,} characters.")
    try:
        tree = ast.parse(_NAMES.sub(numbered, text).replace("\n", " ").strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise FormulaError(f"Cannot read {text[:80]!r} as an expression.") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = names[int(node.id[1:])]
        elif isinstance(node, ast.keyword) and node.arg:
            node.arg = names[int(node.arg[1:])]
    _check(tree, text, 0)
    return _expression(tree)


def _expression(tree: ast.expr) -> Expression:
    functions = {id(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
    variables = [
        node.id.strip("`")
        for node in ast.walk(tree)
        if isinstance(node, ast.Name) and id(node) not in functions and not _is_builtin(node.id)
    ]
    bare = isinstance(tree, ast.Name) and variables
    return Expression(
        variables[0] if bare else ast.unparse(tree), tree, tuple(dict.fromkeys(variables))
    )


def _is_builtin(name: str) -> bool:
    return name in _CONSTANTS or (name in CONTRASTS and "." in name)


def _function(call: ast.Call) -> str:
    return call.func.id.removeprefix("np.") if isinstance(call.func, ast.Name) else ""


def _check(node: ast.expr, text: str, depth: int) -> None:
    if depth > _DEPTH:
        raise FormulaError(f"An expression is nested more than {_DEPTH} operations deep.")
    children: list[ast.expr]
    if isinstance(node, ast.Name) or (
        isinstance(node, ast.Constant) and isinstance(node.value, int | float | str | None)
    ):
        children = []
    elif isinstance(node, ast.List | ast.Tuple):
        children = node.elts
    elif isinstance(node, ast.BinOp) and type(node.op) in _ARITHMETIC | _LOGIC:
        children = [node.left, node.right]
    elif isinstance(node, ast.UnaryOp):
        children = [node.operand]
    elif isinstance(node, ast.BoolOp):
        children = node.values
    elif isinstance(node, ast.Compare) and all(type(op) in _COMPARISONS for op in node.ops):
        children = [node.left, *node.comparators]
        if any(isinstance(child, ast.BinOp) and type(child.op) in _LOGIC for child in children):
            raise FormulaError(f"In {text!r}, put each comparison in brackets: (a > 1) & (b < 2).")
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        name = _function(node)
        if name not in _FUNCTIONS and not (name in WRAPPERS and depth == 0):
            hint = suggestion(name, (*_FUNCTIONS, *WRAPPERS))
            if name in WRAPPERS:
                hint = "It cannot stand inside another expression."
            raise FormulaError(f"A formula may not call {name!r}. {_FROM_R.get(name, hint)}")
        if name == "s" and depth:
            raise FormulaError(f"In {text[:80]!r}, s cannot stand inside another expression.")
        if any(word.arg is None or word.arg.startswith("_") for word in node.keywords):
            raise FormulaError(f"{text[:80]!r} passes an argument that formulas do not allow.")
        children = [*node.args, *(word.value for word in node.keywords)]
    else:
        power = isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitXor)
        hint = (
            "Write powers with **."
            if power
            else "They allow arithmetic, comparisons and listed functions."
        )
        raise FormulaError(f"{text[:80]!r} uses syntax that formulas do not allow. {hint}")
    for child in children:
        _check(child, text, depth + 1)


def evaluate(expression: Expression, table: Table, learned: Learned | None = None) -> Any:
    """A column, or the columns of a spline or polynomial, or a factor with its contrasts."""
    if isinstance(expression.tree, ast.Name) and expression.variables:
        return table[expression.variables[0]]
    try:
        with np.errstate(all="ignore"):
            value = _Interpreter(table, learned).value(expression.tree)
    except InputError:
        raise
    except (ValueError, TypeError, ArithmeticError, LookupError, AttributeError) as error:
        raise FormulaError(f"Cannot evaluate {expression.text}: {error}") from None
    if isinstance(value, int | float):
        return Numbers(np.full(len(table), float(value)))
    return value


@dataclass
class _Interpreter:
    table: Table
    learned: Learned | None

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant():
                return node.value
            case ast.Name() if _is_builtin(node.id):
                return _CONSTANTS[node.id] if node.id in _CONSTANTS else CONTRASTS[node.id]()
            case ast.Name():
                return self.table[node.id.strip("`")]
            case ast.List() | ast.Tuple():
                return [self.value(element) for element in node.elts]
            case ast.BinOp(ast.Name() as end, ast.Sub(), ast.Name() as start) if holds_dates(
                self.value(end)
            ):
                return self._span([start, end], {})
            case ast.BinOp():
                return self._operate(node.op, [node.left, node.right])
            case ast.UnaryOp():
                return self._operate(node.op, [node.operand])
            case ast.BoolOp():
                return self._operate(node.op, node.values)
            case ast.Compare():
                sides = [node.left, *node.comparators]
                pairs = zip(node.ops, sides, sides[1:], strict=False)
                return _wrap(reduce(np.multiply, (self._compare(*pair) for pair in pairs)), "b")
        assert isinstance(node, ast.Call)
        return self._call(node)

    def _numbers(self, node: ast.expr) -> Any:
        value = self.value(node)
        if isinstance(value, Column):
            return numbers_of(value, _expression(node).text, self.table)
        if not isinstance(value, int | float):
            if isinstance(value, str):
                raise TypeError(f"{value!r} is text, but the column holds numbers or truth values")
            raise TypeError(f"{ast.unparse(node)} is not a number or a single column")
        return float(value)

    def _operate(self, op: ast.AST, operands: list[ast.expr]) -> Any:
        values = [self._numbers(operand) for operand in operands]
        if type(op) in _ARITHMETIC:
            return _wrap(_ARITHMETIC[type(op)](*values))
        function = _LOGIC[type(op)]
        truth = function(*values) if len(values) == 1 else reduce(function, values)
        return _wrap(np.where(reduce(np.logical_or, map(np.isnan, values)), np.nan, truth), "b")

    def _compare(self, op: ast.cmpop, left: ast.expr, right: ast.expr) -> Any:
        compare, first, second = _COMPARISONS[type(op)], self.value(left), self.value(right)
        if isinstance(second, Labels) and not isinstance(first, Column):
            return self._compare_labels(op, second, first, right, flipped=True)
        if isinstance(first, Labels) and not isinstance(second, Column):
            return self._compare_labels(op, first, second, left, flipped=False)
        if (
            isinstance(first, Labels)
            and isinstance(second, Labels)
            and isinstance(op, ast.Eq | ast.NotEq)
        ):
            same = compare(first.codes, second.recoded(first.levels).codes)
            return np.where(is_missing(first) | is_missing(second), np.nan, same)
        one = self._numbers(left)
        if isinstance(op, ast.In | ast.NotIn) and isinstance(right, ast.List | ast.Tuple):
            options = [self._numbers(element) for element in right.elts]
            return np.where(np.isnan(one), np.nan, compare(one, options))
        other = self._numbers(right)
        return np.where(np.isnan(one) | np.isnan(other), np.nan, compare(one, other))

    def _compare_labels(
        self, op: ast.cmpop, column: Labels, other: Any, node: ast.expr, flipped: bool
    ) -> Any:
        name, compare = _expression(node).text, _COMPARISONS[type(op)]
        wanted = other if isinstance(other, list) else [other]
        levels: list[Any] = list(column.levels)
        if any(isinstance(level, str) for level in levels):
            if not all(isinstance(value, str) for value in wanted):
                numbers_of(column, name, self.table)  # refuses, and shows the text
            if not isinstance(op, ast.Eq | ast.NotEq | ast.In | ast.NotIn):
                if not column.ordered or other not in levels:
                    raise InputError(
                        f"{name!r} has no order that places {other!r} among its levels."
                    )
                levels, other = list(range(len(levels))), levels.index(other)
            elif self.learned:
                check_compared(column, wanted, name, self.table, self.learned.learning)
        if self.learned and any(isinstance(value, str) for value in wanted):
            self.learned.check_levels(column, name, self.table)
        truth = [compare(other, level) if flipped else compare(level, other) for level in levels]
        return np.array([*truth, np.nan], dtype=float)[column.codes]

    def _span(self, ends: list[ast.expr], options: dict[str, Any]) -> Numbers:
        columns = {}
        for node in ends:
            value = self.value(node)
            if isinstance(value, str):
                value = Labels(np.zeros(len(self.table), np.intp), (value,))
            if not isinstance(value, Column):
                raise TypeError(f"{ast.unparse(node)} is not a date or a column of dates")
            columns[ast.unparse(node)] = value
        return Numbers(days_between(columns, self.table, **options))

    def _call(self, node: ast.Call) -> Any:
        name = _function(node)
        options = {str(word.arg): self.value(word.value) for word in node.keywords}
        if name in SPANS:
            if len(node.args) != 2 or options.keys() - {"order"}:
                raise TypeError(f"write {name}(start, end), with order='dmy' or 'mdy' if need be")
            return Numbers(self._span(node.args, options).values / SPANS[name])
        if name == "round" and len(node.args) == 2 and not options:
            return _wrap(np.round(self._numbers(node.args[0]), self.value(node.args[1])))
        if name in ELEMENTWISE:
            function = ELEMENTWISE[name]
            if options or len(node.args) != function.nin:
                raise TypeError(f"{name} takes {function.nin} argument{'s' * (function.nin > 1)}")
            return _wrap(function(*(self._numbers(argument) for argument in node.args)))
        if name == "s" and len(node.args) > 1:
            raise TypeError("s takes one variable, as in s(age) or s(age, k=20)")
        if name in LEARNED and self.learned:
            rest = [self.value(argument) for argument in node.args[1:]]
            return self.learned.apply(
                ast.unparse(node), name, self._numbers(node.args[0]), rest, options
            )
        arguments = [self.value(argument) for argument in node.args]
        if name == "I" and len(arguments) == 1 and not options:
            return arguments[0]
        if name == "C":
            return categorical(*arguments, **options)
        if name in CONTRASTS:
            return CONTRASTS[name](*arguments, **options)
        raise TypeError(f"{name} cannot be used in this way or in this place")


def _wrap(values: Any, dtype: str = "f") -> Any:
    return Numbers(np.asarray(values, dtype=float), dtype) if np.ndim(values) else float(values)
