"""The results of model queries. All values are in the user's units."""

from dataclasses import dataclass

from asktell.domain import formatting
from asktell.domain.validation import Params


@dataclass(frozen=True, slots=True)
class Prediction:
    """The posterior of an outcome at one point, excluding observation noise."""

    mean: float
    sd: float
    low: float
    high: float
    """`low` and `high` bound the credible interval of the requested `level`. It may be asymmetric."""
    median: float
    is_extrapolation: bool
    """Whether a parameter lies outside the range of its values in the results, or is an untried label."""
    improvement: float | None = None
    """The expected improvement over the best result, if requested."""
    gradient: dict[str, float] | None = None
    """The derivative of the mean with respect to each `Float` and `Int`, if requested."""


@dataclass(frozen=True)
class Recommendation:
    """The point with the best posterior mean, or a trade-off among several objectives."""

    params: Params
    outcome: str
    """The objective that `mean`, `sd`, `low` and `high` describe; the first one of a trade-off."""
    mean: float
    sd: float
    low: float
    high: float
    level: float
    feasibility: float
    """The probability that the point satisfies the outcome constraints."""
    noise: float
    """The noise standard deviation if noise could explain the best observed value; otherwise 0."""
    blunders: list[int]
    """The ids of the trials that the model excludes as outliers."""
    is_extrapolation: bool
    means: dict[str, float]
    """The posterior mean of each objective that was optimized."""

    def __str__(self) -> str:
        details = f"{self.level * 100:g}% interval {self.low:.6g} to {self.high:.6g}"
        if self.feasibility < 0.995:
            details += f", feasible with probability {self.feasibility:.0%}"
        mean_text = formatting.format_named_values({self.outcome: self.mean})
        text = f"{mean_text} ({details}{', an extrapolation' if self.is_extrapolation else ''})"
        if others := {name: mean for name, mean in self.means.items() if name != self.outcome}:
            text = f"a trade-off of {text} and {formatting.format_named_values(others)}"
        return f"{text} at {formatting.format_named_values(self.params)}"


@dataclass(frozen=True, slots=True)
class Optimum:
    """The location and value of the optimum of one posterior sample."""

    params: Params
    value: float


@dataclass(frozen=True, slots=True)
class LeaveOneOutPrediction:
    """A trial's observed value and its prediction from all other trials, including observation noise."""

    id: int
    observed: float
    predicted: float
    """The predictive median."""
    low: float
    high: float


@dataclass(frozen=True)
class ModelCheck:
    """The model's accuracy and calibration under leave-one-out cross-validation."""

    trust: str
    """"good", "rough", "poor", or "unknown" while there are too few results."""
    verdict: str
    explained: float
    """The fraction of the variance that the predictions explain, in the user's units; at most 1."""
    coverage: float
    """The fraction of the observed values that lie in their predictive intervals."""
    level: float
    noise: float
    """The noise standard deviation near the best result."""
    trials: list[LeaveOneOutPrediction]

    def __str__(self) -> str:
        return self.verdict


@dataclass(frozen=True)
class Advice:
    """A recommendation to stop or to continue the study."""

    stop: bool
    text: str
    gain: float | None
    """The minimum improvement that was assumed to justify more trials."""
    chance: float | None
    """The probability that any point improves on the best trial by `gain`; `None` without enough data."""

    def __str__(self) -> str:
        return self.text
