"""Formulas, `response | interacting ~ shift | scale`, taken apart into terms."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.types import ASTNode

from trams.core.errors import FormulaError, InputError, suggestion
from trams.data import limits
from trams.data.expressions import BACKTICKED, STRING, Expression, parse, quote

_TOKEN = re.compile(rf"{STRING}|{BACKTICKED}|[^\W\d][\w.]*|\d[\w.]*|%in%|\*\*|\S")
_OPERATORS = ("+", "-", "*", "/", ":", "**", "^", "%in%", "(", ")")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_EXPANSION = 200_000  # products that formulaic may try while it expands a power
_PARSER = DefaultFormulaParser()

Term = tuple[str, ...]  # the source text of its factors; empty for the intercept


@dataclass(frozen=True)
class RandomTerm:
    """`(terms | group)`, with two bars for effects that are not correlated."""

    terms: tuple[Term, ...]
    group: Term
    is_correlated: bool


@dataclass(frozen=True)
class Formula:
    response: str | None
    interacting: tuple[Term, ...]
    shift: tuple[Term, ...]
    scale: tuple[Term, ...]
    offsets: tuple[str, ...]
    removed: tuple[str, ...] = ()  # the variables of subtracted terms
    random: tuple[RandomTerm, ...] = ()

    @classmethod
    def of_columns(cls, names: Sequence[str]) -> "Formula":
        limits.check_limit("columns", len(names), limits.TERMS)
        return cls(None, ((),), ((), *((_column(name),) for name in names)), ((),), ())

    @cached_property
    def factors(self) -> list[str]:
        slopes = (term for own in self.random for term in own.terms)
        terms = (*self.interacting, *self.shift, *self.scale, *slopes)
        return list(dict.fromkeys(text for term in terms for text in term))

    @cached_property
    def covariates(self) -> list[str]:
        random = (term for own in self.random for term in (*own.terms, own.group))
        terms = (*self.interacting, *self.shift, *self.scale, self.offsets, *random)
        return list(dict.fromkeys(name for term in terms for name in variables_of(term)))

    def require_plain(self, user: str, takes_smooth: bool = False) -> None:
        if self.random:
            raise FormulaError(
                f"{user} takes no random effects. Remove the term; in a fit, groups= keeps each "
                "group's rows together."
            )
        for text in (text for text in self.factors if parse(text).is_smooth and not takes_smooth):
            raise FormulaError(f"{user} takes no penalised term such as {text}. Use bs or cr.")


def variables_of(term: Term) -> list[str]:
    return list(dict.fromkeys(name for text in term for name in parse(text).variables))


def _column(name: str) -> str:
    if "`" in name:
        raise FormulaError(f"Column {name!r} has a backtick in its name. Rename it.")
    return f"`{name}`"


def formula_for(text: str | None, columns: Sequence[str], beside: Sequence[object]) -> Formula:
    """`beside` holds the weights and groups, whose columns are no covariates if they are names."""
    names = {name for name in beside if isinstance(name, str)}
    others = [name for name in columns if name not in names]
    formula = Formula.of_columns(others) if text is None else parse_formula(text, others)
    for name in set(formula.removed) - set(columns):
        raise InputError(f"The data have no column {name!r} to remove. {suggestion(name, columns)}")
    return formula


def parse_formula(text: str, columns: Sequence[str] = ()) -> Formula:
    """`columns` are what a dot stands for, less those that are used elsewhere."""
    if not isinstance(text, str):
        raise FormulaError(f"The formula must be a string, not a {type(text).__name__}.")
    if len(text) > limits.FORMULA_LENGTH:
        raise FormulaError(f"The formula is longer than {limits.FORMULA_LENGTH:,} characters.")
    return _parsed(text, tuple(columns) if "." in text else ())


@lru_cache(maxsize=64)
def _parsed(text: str, columns: tuple[str, ...]) -> Formula:
    sides = _split(unicodedata.normalize("NFC", text), "~")
    if len(sides) != 2:
        raise FormulaError(f"A formula has one ~, as in 'y ~ age + sex', but got {text[:80]!r}.")
    left, right = _split(sides[0], "|"), _split(sides[1], "|")
    if max(len(left), len(right)) > 2:
        raise FormulaError(
            "A formula has at most four parts: response | interacting ~ shift | scale."
        )
    response = left[0].strip() or None
    used = set(parse(response).variables if response else ())
    removed: list[str] = []
    interacting = _terms(left[1], (), removed) if len(left) == 2 else ((),)
    used.update(name for term in interacting for factor in term for name in parse(factor).variables)
    right[0], random = _without_random_terms(right[0])
    used.update(name for own in random for name in variables_of(own.group))
    unused = [name for name in columns if name not in used]
    shift = _terms(right[0], unused, removed)
    scale = _terms(right[1], unused, removed) if len(right) == 2 else ()
    offsets = tuple(
        term[0] for term in shift if len(term) == 1 and parse(term[0]).wrapper == "offset"
    )
    # The intercept belongs to the transformation, so factors are always coded as if it were here.
    shift = ((), *(term for term in shift if term and not (len(term) == 1 and term[0] in offsets)))
    scale = ((), *(term for term in scale if term))
    in_brackets = [term for own in random for term in (*own.terms, own.group)]
    for factor in (factor for term in (*interacting, *in_brackets) for factor in term):
        if parse(factor).is_smooth:
            raise FormulaError(f"{factor} belongs in the shift or the scale. Here, use bs or cr.")
    for factor in (f for term in (*interacting, *shift, *scale, *in_brackets) for f in term):
        if parse(factor).wrapper:
            place = (
                "a term of its own in the shift part"
                if factor.startswith("offset")
                else "the response"
            )
            raise FormulaError(f"{factor} can only be {place}.")
    if not interacting:
        raise FormulaError("The interacting part is empty. Leave it out, or write `0 + stratum`.")
    return Formula(response, interacting, shift, scale, offsets, tuple(removed), random)


def _without_random_terms(part: str) -> tuple[str, tuple[RandomTerm, ...]]:
    """The shift with a 1 in place of each `(terms | group)`, and those terms."""
    if "|" not in part:
        return part, ()
    summands, found = _split(part, "+"), []
    for position, summand in enumerate(summands):
        outer = [match for match, depth in _tokens(summand) if not depth]
        if [match[0] for match in outer[:2]] != ["(", ")"]:
            continue
        inside, rest = summand[outer[0].end() : outer[1].start()], summand[outer[1].end() :]
        sides = _split(inside, "|")
        are_independent = len(sides) == 3 and not sides[1]
        if len(sides) != 2 + are_independent or rest.strip()[:1] not in ("", "-"):
            continue
        terms = _terms(sides[0], (), [])
        groups = [term for term in _terms(sides[-1], (), []) if term]
        if not terms or not groups:
            raise FormulaError(f"({inside}) needs a term and a group, as in (1 | centre).")
        found += [RandomTerm(terms, group, not are_independent) for group in groups]
        summands[position] = f" 1 {rest}"
    return "+".join(summands), tuple(dict.fromkeys(found))


def offset_argument(text: str) -> Expression:
    arguments, named = parse(text).arguments()
    if len(arguments) != 1 or named:
        raise FormulaError(f"{text} must have one argument.")
    return arguments[0]


def _tokens(text: str) -> Iterator[tuple[re.Match[str], int]]:
    """Each token, with the number of brackets around it."""
    expected: list[str] = []
    for match in _TOKEN.finditer(text):
        token = match[0]
        if token in ("`", "'", '"') or (
            token in ")]}" and (not expected or expected.pop() != token)
        ):
            raise FormulaError(
                f"The formula has an unmatched {token} after {text[: match.start()][-30:]!r}."
            )
        yield match, len(expected)
        if token in _CLOSERS:
            expected.append(_CLOSERS[token])
            if len(expected) > limits.FORMULA_NESTING:
                raise FormulaError(
                    f"The formula nests more than {limits.FORMULA_NESTING} brackets."
                )
    if expected:
        raise FormulaError(f"The formula lacks a closing {expected[-1]}.")


def _split(text: str, separator: str) -> list[str]:
    cuts = [match.start() for match, depth in _tokens(text) if match[0] == separator and not depth]
    return [text[a + 1 : b] for a, b in zip([-1, *cuts], [*cuts, len(text)], strict=True)]


def _terms(part: str, dot: Sequence[str], removed: list[str]) -> tuple[Term, ...]:
    """Formulaic does the algebra on stand-ins, so it never sees text that it might evaluate."""
    if not part.strip():
        raise FormulaError("A part of the formula is empty. Write 1 for no terms, as in 'y ~ 1'.")
    factors: dict[str, tuple[str, str]] = {}  # by normal form: the stand-in and the source

    def stand_in(source: str) -> str:
        return factors.setdefault(parse(source).text, (f"f{len(factors)}", source))[0]

    algebra, tokens = [], list(_tokens(part))
    position = 0
    while position < len(tokens):
        match, depth = tokens[position]
        token, position = match[0], position + 1
        is_name = token[0] == "`" or token[0] == "_" or token[0].isalpha()
        if token == "{" or (is_name and position < len(tokens) and tokens[position][0][0] == "("):
            position += token != "{"
            while tokens[position][1] > depth:
                position += 1
            source, position = part[match.start() : tokens[position][0].end()], position + 1
            algebra.append(stand_in(source[1:-1].strip() if token == "{" else source))
        elif is_name:
            algebra.append(stand_in(token))
        elif token == ".":
            algebra.append(f"({' + '.join(stand_in(_column(name)) for name in dot) or 1})")
        elif (
            token in _OPERATORS
            or token in ("0", "1")
            or (token.isdecimal() and algebra[-1:] in (["**"], ["^"]))
        ):
            algebra.append(token)
        else:
            hint = "Put arithmetic and comparisons inside I(), as in I(age > 69)."
            if token == "|":
                hint = "A random effect is a term of its own in the shift, as in x + (1 | centre)."
            raise FormulaError(f"Unexpected {token!r} in {part.strip()[:80]!r}. {hint}")
    sources = dict(factors.values())
    terms = _expand(" ".join(algebra), part)
    for name in sources.keys() - {name for term in terms for name in term}:
        if parse(sources[name]).wrapper:
            raise FormulaError(f"{sources[name]} cannot be subtracted. Write + offset(-x).")
        removed += parse(sources[name]).variables
    return tuple(tuple(sources[name] for name in term) for term in terms)


def _expand(algebra: str, part: str) -> list[list[str]]:
    if re.fullmatch(r"f\d+( \+ f\d+)*", algebra):  # a plain sum; formulaic's time is quadratic here
        names = dict.fromkeys(algebra.split(" + "))
        limits.check_limit("terms", len(names), limits.TERMS)
        return [[], *([name] for name in names)]
    try:
        tree = _PARSER.get_ast(algebra)
        _check_size(tree)
        terms = _PARSER.get_terms_from_ast(tree, context={}).root
    except (FormulaicError, StopIteration, TypeError):
        raise FormulaError(
            f"Cannot read the terms {part.strip()[:80]!r}. Join terms with + * : or /, and put a "
            f"name with spaces in backticks, as in {quote('tumour size')}."
        ) from None
    limits.check_limit("terms", len(terms), limits.TERMS)
    products = [[factor.expr for factor in term.factors if factor.expr != "1"] for term in terms]
    return sorted(products, key=len)


def _check_size(tree: object) -> None:
    """Bound the work of expanding products, before doing any."""
    nodes = [tree]
    sizes: dict[int, float] = {}
    for node in nodes:
        nodes.extend(node.args if isinstance(node, ASTNode) else ())
    for node in reversed(nodes):
        size = 1.0
        if isinstance(node, ASTNode):
            parts, symbol = [sizes[id(argument)] for argument in node.args], node.operator.symbol
            size = sum(parts)
            if symbol in ("*", ":"):
                size = parts[0] * parts[1] + (size if symbol == "*" else 0)
            elif symbol in ("**", "^"):
                power = str(node.args[1])
                if not power.isdecimal() or not 0 < float(power) <= 20:
                    raise FormulaError(
                        "A power of terms is from 1 to 20. For a square, write I(x**2)."
                    )
                if parts[0] == 1:
                    raise FormulaError(
                        "A power crosses terms, as in (a + b)**2. For a square, write I(x**2)."
                    )
                size = parts[0] ** int(power)
        if size > _EXPANSION:
            raise FormulaError(
                f"The formula expands to too many terms; the limit is {limits.TERMS:,}."
            )
        sizes[id(node)] = size
