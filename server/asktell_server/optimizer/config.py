"""The tuned values of the optimizer. Distances are in the unit cube; d is the number of parameters."""

import math
from dataclasses import dataclass

from asktell_server.gp.config import GPConfig

_SEARCH_GP = GPConfig()
_PREDICTIVE_GP = GPConfig(
    label_lengthscale_factor=1.0,
    lengthscale=0.6,
    uses_data_range=True,
    max_amplitude=10.0,
    log_noise=-6.0,
    log_gradient_noise=-13.0,
    log_trend_variance=0.0,
    has_nugget=False,
    mean_quantile=0.5,
    integrates_trend=True,
    outlier_threshold=math.inf,
    max_fit_size=200,
    cold_start_count=2,
)


@dataclass(frozen=True)
class OptimConfig:
    """The effort spent on maximizing an acquisition."""

    global_candidate_count: int = 256
    local_candidate_count: int = 128
    start_count: int = 2
    """How many of the global candidates, and how many of the local ones, start a gradient ascent."""
    max_iterations: int = 6
    tolerance: float = 0.03
    """An ascent ends when the acquisition can gain less than this."""
    max_discrete_moves: int = 6
    round_count: int = 1
    """How often gradient ascent and discrete moves alternate."""


@dataclass(frozen=True)
class OptimizerConfig:
    search_gp: GPConfig = _SEARCH_GP
    predictive_gp: GPConfig = _PREDICTIVE_GP
    """Calibrated instead of pessimistic, for predictions and for the plain maximum of an acquisition."""
    max_search_size: int = 400
    """The number of results in a model for the search."""
    max_predictive_size: int = 1000
    optim: OptimConfig = OptimConfig()
    exact_optim: OptimConfig = OptimConfig(1024, 512, 4, max_iterations=120, tolerance=1e-6, round_count=2)

    initial_design_size: int = 3
    exploration_scale: float = 1.1
    """The multiplier on the posterior standard deviation in EI, at 5 d results."""
    exploration_decay: float = 0.32
    """The exponent by which that multiplier falls with the number of results."""
    min_exploration_scale: float = 0.7
    front_exploration_scale: float = 2.5
    """With several objectives, the multiplier on every third trial, so that a local front can be left."""
    noise_margin: float = 0.5
    """An improvement must exceed the incumbent by this many standard deviations of the noise."""
    boundary_penalty: float = 0.35
    """The penalty on log EI for each parameter at a bound."""

    phases: tuple[str, ...] = ("local_ei", "ei", "line_ei")
    """The cycle of searches: in the trust region, in the whole space, and along single axes."""
    max_radius: float = 0.35
    """The largest trust region radius. The global search is penalized beyond it."""
    min_radius: float = 1e-4
    expansion_factor: float = 2.0
    """The multiplier on the trust region radius, for each trial that improves on the incumbent."""
    failures_per_halving: float = 0.5
    """Times max(d, 5): the number of trials without improvement that halve the radius."""
    failure_margin: float = 2.0
    """A result is a failure if it is this many standard deviations of the noise below the incumbent."""
    max_penalty: float = 6.0
    """A point outside the trust region wins if its log EI is higher by this much."""
    restart_stall_length: int = 4
    """Times d + 2: the number of trials without improvement before a restart. 0 turns restarts off."""

    min_pending_distance: float = 0.02
    """The minimum distance from pending points. A tenth of it applies to the first point after a result."""
    max_sequential_pending: int = 12
    """Up to this many pending trials, each new point gets a maximization of its own."""
    guess_weight: float = 25.0
    """The weight of the log prior around a guess, divided by the number of results."""
    related_weight: float = 70.0
    """Like `guess_weight`, around the best point of the related studies, along the ordered parameters."""
    related_spread: float = 0.25
    """In the first batch, the factor on log σ that is added to the standardized mean of related studies."""
    shared_source_sd: float = 6.0
    """Relative to the trend, the prior standard deviation of a factor on all related studies' weights."""
    individual_source_sd: float = 1.5
    """The same of the sum of independent offsets to those weights."""
    prior_width: float = 0.15

    max_fidelity_distance: float = 0.6
    """In lengthscales from the highest fidelity. The search ignores results that are further away."""
    rung_ratio: float = 3.0
    """The largest ratio between consecutive fidelities at which a point can be suggested."""
    fidelity_design_size: int = 10
    """The size of the initial design at the lowest fidelity."""
    promotion_bonus: float = 0.3
    """Added to the log gain of a point that has a result at a lower fidelity."""
    forced_promotion_bonus: float = 3.0
    """Replaces `promotion_bonus` if the trial must have the highest fidelity."""
    final_trial_count: int = 2
    """How many trials at the end of a budget have the highest fidelity."""
