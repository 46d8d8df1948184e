"""The tuned values of the Gaussian process. The defaults suit the search for an optimum."""

from dataclasses import dataclass

LABEL_IDENTITY_SHARE = 0.2
"""The part of the mean squared distance between labels that does not depend on their descriptors."""


@dataclass(frozen=True)
class GPConfig:
    """Variances are relative to the kernel amplitude. `_sd` is the standard deviation of a normal prior."""

    lengthscale: float = 0.44
    """The prior median of the lengthscales is this times d ** `lengthscale_exponent`."""
    lengthscale_exponent: float = 0.35
    label_lengthscale_factor: float = 5.0
    """On that median for categorical columns. Long lengthscales make labels' effects nearly additive."""
    log_lengthscale_sd: float = 0.6
    shared_log_lengthscale_sd: float = 0.7
    """Of an offset that all log lengthscales share."""
    uses_data_range: bool = False
    """Whether lengthscales and the trend are relative to the range of the data instead of the unit cube."""
    max_amplitude: float = 1e30
    """Relative to the variance of the results. It limits how far the mean can leave their range."""
    fidelity_lengthscale: float = 2.5
    """The prior median of the lengthscale along a fidelity parameter."""
    log_fidelity_lengthscale_sd: float = 1.2
    log_noise: float = -9.0
    """The prior mean of the log noise variance."""
    log_noise_sd: float = 3.5
    log_gradient_noise: float = -9.0
    has_nugget: bool = True
    """Whether the fitted noise is added to a known noise, instead of being replaced by it."""

    mean_quantile: float = 0.02
    """The quantile of the results that the prior mean equals. A low one discourages remote points."""
    log_trend_variance: float = -2.0
    """The prior mean of the log variance of the trend."""
    slope_sd: float = 1.8
    curvature_sd: float = 1.25
    shared_curvature_sd: float = 2.7
    """Of a curvature that all columns share, which lets few results reveal a bowl in many dimensions."""
    integrates_trend: bool = False
    """Whether the trend's uncertainty enters the posterior. It is largest in the corners of the space."""

    bad_tail_offsets: tuple[float, ...] = (1.0, 0.1, 0.01)
    """Of the logarithmic warps that compress bad results, in median gaps to the best result."""
    good_tail_offsets: tuple[float, ...] = (1.0, 0.1, 0.01)
    """Of the logarithmic warps that compress good results, in ranges of the results."""
    min_tail_ratio: float = 0.0
    """Results are warped only if the largest gap to the best exceeds this multiple of the median gap."""
    outlier_threshold: float = 4.0
    """The standardized leave-one-out residual beyond which a result is winsorized."""

    max_fit_size: int = 150
    """The number of trials that the hyperparameters are fitted on."""
    min_loss_decrease: float = 0.3
    """A warm start is kept unchanged unless its gradient promises this gain in log probability."""
    warm_evaluation_count: int = 4
    cold_evaluation_count: int = 40
    cold_start_count: int = 1
    cold_restart_interval: int = 16
    """A warm-started fit is compared with a cold one when the number of results is a multiple of this."""
