"""Sizes past which input is refused before anything is allocated."""

from trams.core.errors import InputError

MAGNITUDE = 1e100  # of a response, and of its inverse unless it is 0
COUNT = 10**12
FORMULA_LENGTH = 100_000  # characters
FORMULA_NESTING = 30
TERMS = 5_000
BASIS_ORDER = 100
SMOOTH_COLUMNS = 100  # of one spline or polynomial term
DESIGN_COLUMNS = 5_000  # of one part of a formula
THETA = 50_000  # basis functions times interacting columns
DENSE_THETA = 2_000  # the same, where the interacting part is more than strata
RANDOM_COLUMNS = 30  # of one grouping
CROSSED_EFFECTS = 4_000  # of all groupings but the largest
CROSSED_PAIRS = 2 * 10**8  # those times the largest one's
QUADRATURE_POINTS = 10_000  # of one group
PENALISED_COLUMNS = 50_000
PATH_STEPS = 1_000
OUTCOMES = 20  # of a multivariate model
CAUSES = 20
CONSTRAINT_POINTS = 5_000
ORDINAL_LEVELS = 50_000
REPEATED_ROWS = 10**7  # that counts may stand for, where rows are drawn or permuted one by one
CONTRASTS = 1_000  # also the points of a simultaneous band, and groups times scores in a test
SPLIT_LEVELS = 10
PERMUTATIONS = 10**9
BOOTSTRAP_SAMPLES = 10**6
DRAWS = 10**9
PLOTTED_CURVES = 1_000
PLOTTED_LEAVES = 32
DEEP_TARGETS = 2 * 10**9  # rows times the size of the basis, doubled
VOXELS = 10**9  # of one image
FILE_BYTES = 4 * 2**30


def check_limit(what: str, size: float, limit: int, remedy: str = "") -> None:
    if size > limit:
        raise InputError(
            f"Too many {what}: {size:,.0f}, and the limit is {limit:,}. {remedy}".strip()
        )
