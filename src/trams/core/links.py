"""Links: the distributions F of the transformed response, in log space.

A link states its density and its upper tail. Its lower tail is the upper tail of its mirror
image, the distribution of -Z. Callers silence floating-point warnings, since `where`
evaluates both branches.
"""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
import scipy.special

from trams.core.arrays import Array, Floats, log1mexp, namespace, special

_LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)
_LOG_EPS = -36.0  # 1 + exp(x) rounds to about 1 below this


class Link(ABC):
    name: ClassVar[str]
    mirror_name: ClassVar[str]
    light_upper_tail: ClassVar[bool] = False  # whether it falls faster than any exponential

    @property
    def mirror(self) -> "Link":
        return LINKS[self.mirror_name]

    @abstractmethod
    def log_pdf(self, z: Array) -> Array: ...

    @abstractmethod
    def log_pdf_derivatives(self, z: Array) -> tuple[Array, Array]:
        """The first and second derivative of `log_pdf`."""

    @abstractmethod
    def log_sf(self, z: Array) -> Array: ...

    @abstractmethod
    def inverse_log_sf(self, log_sf: Floats) -> Floats: ...

    def log_hazard(self, z: Array) -> Array:
        return self.log_pdf(z) - self.log_sf(z)

    def log_sf_derivatives(self, z: Array, log_sf: Array) -> tuple[Array, Array]:
        """The first and second derivative of `log_sf`, given its value."""
        xp = namespace(z)
        hazard = xp.exp(self.log_pdf(z) - log_sf)
        score, _ = self.log_pdf_derivatives(z)
        return -hazard, xp.where(hazard > 0, -hazard * (hazard + score), 0.0)

    def log_cdf(self, z: Array) -> Array:
        return self.mirror.log_sf(-z)

    def inverse_log_cdf(self, log_cdf: Floats) -> Floats:
        return -self.mirror.inverse_log_sf(log_cdf)


class Probit(Link):
    name = mirror_name = "probit"
    light_upper_tail = True

    def log_pdf(self, z: Array) -> Array:
        return -0.5 * z * z - _LOG_SQRT_2PI

    def log_pdf_derivatives(self, z: Array) -> tuple[Array, Array]:
        return -z, namespace(z).full_like(z, -1.0)

    def log_sf(self, z: Array) -> Array:
        return special("log_ndtr", -z)

    def inverse_log_sf(self, log_sf: Floats) -> Floats:
        return -scipy.special.ndtri_exp(log_sf)

    def _hazard(self, z: Array) -> Array:
        # The scaled error function has the factor exp(-z²/2) cancelled out.
        return math.sqrt(2 / math.pi) / special("erfcx", z / math.sqrt(2))

    def log_hazard(self, z: Array) -> Array:
        xp = namespace(z)
        return xp.where(z > 0, xp.log(self._hazard(z)), super().log_hazard(z))

    def log_sf_derivatives(self, z: Array, log_sf: Array) -> tuple[Array, Array]:
        hazard = self._hazard(z)
        return -hazard, hazard * (z - hazard)


class Logit(Link):
    name = mirror_name = "logit"

    def log_pdf(self, z: Array) -> Array:
        xp = namespace(z)
        minus_size = -xp.abs(z)
        return minus_size - 2 * xp.log1p(xp.exp(minus_size))

    def log_pdf_derivatives(self, z: Array) -> tuple[Array, Array]:
        xp = namespace(z)
        return xp.tanh(-0.5 * z), -1 / (1 + xp.cosh(z))

    def log_sf(self, z: Array) -> Array:
        xp = namespace(z)
        return -xp.where(z > 0, z, 0.0) - xp.log1p(xp.exp(-xp.abs(z)))

    def inverse_log_sf(self, log_sf: Floats) -> Floats:
        return log1mexp(log_sf) - log_sf

    def log_hazard(self, z: Array) -> Array:
        return self.log_cdf(z)

    def log_sf_derivatives(self, z: Array, log_sf: Array) -> tuple[Array, Array]:
        xp = namespace(z)
        minus_cdf = xp.expm1(log_sf)
        return minus_cdf, minus_cdf * xp.exp(log_sf)


class Cloglog(Link):
    """F(z) = 1 - exp(-exp(z))."""

    name, mirror_name = "cloglog", "loglog"
    light_upper_tail = True

    def log_pdf(self, z: Array) -> Array:
        return z - namespace(z).exp(z)

    def log_pdf_derivatives(self, z: Array) -> tuple[Array, Array]:
        log_sf = self.log_sf(z)
        return 1 + log_sf, log_sf

    def log_sf(self, z: Array) -> Array:
        return -namespace(z).exp(z)

    def inverse_log_sf(self, log_sf: Floats) -> Floats:
        return np.log(-log_sf)

    def log_hazard(self, z: Array) -> Array:
        return z

    def log_sf_derivatives(self, z: Array, log_sf: Array) -> tuple[Array, Array]:
        return log_sf, log_sf


class Loglog(Link):
    """F(z) = exp(-exp(-z))."""

    name, mirror_name = "loglog", "cloglog"

    def log_pdf(self, z: Array) -> Array:
        return self.mirror.log_pdf(-z)

    def log_pdf_derivatives(self, z: Array) -> tuple[Array, Array]:
        first, second = self.mirror.log_pdf_derivatives(-z)
        return -first, second

    def log_sf(self, z: Array) -> Array:
        # Far out, 1 - F(z) is exp(-z), whose log outlives its underflow.
        return namespace(z).where(-z < _LOG_EPS, -z, log1mexp(self.log_cdf(z)))

    def inverse_log_sf(self, log_sf: Floats) -> Floats:
        return np.where(log_sf < _LOG_EPS, -log_sf, -np.log(-log1mexp(log_sf)))


class Cauchit(Link):
    name = mirror_name = "cauchit"

    def log_pdf(self, z: Array) -> Array:
        xp = namespace(z)
        return -math.log(math.pi) - 2 * xp.log(xp.hypot(z, xp.ones_like(z)))

    def log_pdf_derivatives(self, z: Array) -> tuple[Array, Array]:
        share = 1 / (1 + z * z)
        return -2 * z * share, 2 * share * (1 - 2 * share)

    def log_sf(self, z: Array) -> Array:
        xp = namespace(z)
        smaller_tail = xp.atan2(xp.ones_like(z), xp.abs(z)) / math.pi
        return xp.where(z > 0, xp.log(smaller_tail), xp.log1p(-smaller_tail))

    def inverse_log_sf(self, log_sf: Floats) -> Floats:
        sf, cdf = np.exp(log_sf), np.abs(np.expm1(log_sf))
        return np.where(sf < cdf, 1 / np.tan(np.pi * sf), -1 / np.tan(np.pi * cdf))


LINKS: dict[str, Link] = {
    link.name: link for link in (Probit(), Logit(), Cloglog(), Loglog(), Cauchit())
}
