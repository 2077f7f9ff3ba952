"""Who is at risk at each time, and the Kaplan-Meier curves of events and of censoring."""

from dataclasses import dataclass

import numpy as np

from trams.core.arrays import Bools, Floats


@dataclass(frozen=True)
class StepCurve:
    """1 before the first time, and values[k + 1] from times[k] on."""

    times: Floats
    values: Floats

    def at(self, t: Floats) -> Floats:
        return self.values[np.searchsorted(self.times, t, "right")]

    def before(self, t: Floats) -> Floats:
        return self.values[np.searchsorted(self.times, t, "left")]


@dataclass(frozen=True)
class RiskTable:
    """The distinct times, and at each the weight at risk, of events and of censored rows."""

    times: Floats
    at_risk: Floats
    events: Floats
    censored: Floats

    @classmethod
    def of(
        cls, time: Floats, event: Bools, weights: Floats | None = None, entry: Floats | None = None
    ) -> "RiskTable":
        weights = np.ones(len(time)) if weights is None else weights
        times, which = np.unique(time, return_inverse=True)
        events, censored = (np.bincount(which, weights * own) for own in (event, ~event))
        change = (events + censored).astype(float)
        if entry is not None:  # a row is at risk after its entry
            change -= np.bincount(np.searchsorted(times, entry, "right"), weights, len(times) + 1)[
                1:
            ]
        at_risk = np.maximum(np.cumsum(change[::-1])[::-1], events + censored)
        return cls(times, at_risk, events.astype(float), censored.astype(float))

    def survival(self) -> StepCurve:
        return self._product_limit(self.events, self.at_risk)

    def uncensored_share(self) -> StepCurve:
        """P(C > t). At a tie the events come first, so they are not at risk of censoring."""
        return self._product_limit(self.censored, self.at_risk - self.events)

    def _product_limit(self, ending: Floats, at_risk: Floats) -> StepCurve:
        jumps = np.flatnonzero(ending > 0)  # a mask would be searched for each array
        kept = np.maximum(1 - ending[jumps] / at_risk[jumps], 0)
        return StepCurve(self.times[jumps], np.r_[1.0, np.cumprod(kept)])

    @np.errstate(divide="ignore")
    def greenwood_errors(self) -> Floats:
        """Of the log of `survival().values`."""
        jumps = np.flatnonzero(self.events > 0)
        at_risk, events = self.at_risk[jumps], self.events[jumps]
        return np.sqrt(np.r_[0.0, np.cumsum(events / (at_risk * (at_risk - events)))])
