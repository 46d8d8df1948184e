"""From the user's `GP` settings, in their own units, to a `GPSpec` on the model's scale."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from asktell.domain.model_config import GP, Basis, PerParameter, get_parameter_value
from asktell_server.gp.config import GPConfig
from asktell_server.gp.dataset import Dataset
from asktell_server.gp.kernels.base import KernelSpec
from asktell_server.gp.kernels.fidelity import FidelitySpec
from asktell_server.gp.kernels.spectral_mixture import SpectralMixtureSpec
from asktell_server.gp.kernels.stationary import RADIAL_FUNCTIONS, StationarySpec
from asktell_server.gp.linalg import Array
from asktell_server.gp.means import LinearMean, PolynomialBasis
from asktell_server.gp.model import GPSpec, OutputSpec
from asktell_server.gp.output_transforms import OutputTransform
from asktell_server.optimizer.history import History
from asktell_server.optimizer.space.encoding import Encoding

_DIFFUSE_SD = 3.0  # the default prior of a mean's coefficients, relative to the largest standardized result
_HEAVY_TAIL_RATIO = 10.0
_MAX_STANDARDIZED = 1e60  # a given amplitude is raised to keep results below this, or squares would overflow


def build_spec(
    history: History,
    names: Sequence[str],
    dataset: Dataset,
    config: GPConfig,
    covariates: LinearMean | None = None,
) -> GPSpec:
    """Return the model of `dataset`, whose outputs are the outcomes `names`."""
    definition, model = history.definition, history.definition.model
    outputs = [
        _build_output(model, history.encoding, y[~np.isnan(y)], history.signs[name])
        if name in definition.objectives and (model.mean, model.amplitude) != (None, None)
        else OutputSpec()
        for name, y in zip(names, dataset.y.T, strict=True)
    ]
    gradient_noise_variance = (
        0.0 if model.noise == 0 or model.is_fully_specified(definition.space) else math.nan
    )
    if len(names) > 1:  # different warps would weaken the correlation of the outputs
        config = restrict_warps(config)
    return GPSpec(
        config, _build_kernel(model, history.encoding), outputs, covariates, gradient_noise_variance
    )


def remove_warps(config: GPConfig) -> GPConfig:
    return replace(config, min_tail_ratio=math.inf)


def remove_trend(config: GPConfig) -> GPConfig:
    return replace(config, slope_sd=0.0, curvature_sd=0.0, shared_curvature_sd=0.0)


def restrict_warps(config: GPConfig) -> GPConfig:
    """Warp only heavy-tailed results, for a model whose shape in the user's units matters."""
    return replace(config, min_tail_ratio=max(config.min_tail_ratio, _HEAVY_TAIL_RATIO))


def _build_kernel(model: GP, encoding: Encoding) -> KernelSpec:
    def get_fixed(*sources: PerParameter | None) -> Array:
        return np.array([get_parameter_value(name, *sources) for name in encoding.names], dtype=float)

    def get_lengthscales(source: PerParameter | None = None) -> Array:
        return (get_fixed(source, model.lengthscale) / encoding.span).clip(1e-30, 1e30)

    if not (waves := model.spectral_components):
        arguments = encoding.metric, get_lengthscales(), RADIAL_FUNCTIONS[model.kernel or "matern52"]
        columns = [column for column, parameter in enumerate(encoding.parameters) if parameter.fidelity]
        return FidelitySpec(*arguments, column=columns[0]) if columns else StationarySpec(*arguments)
    return SpectralMixtureSpec(
        encoding.metric,
        np.array([wave.weight if len(waves) > 1 else 1.0 for wave in waves], dtype=float),
        np.array([get_lengthscales(wave.lengthscale) for wave in waves]),
        np.array([get_fixed(wave.frequency) * encoding.span for wave in waves]),
    )


def _build_output(model: GP, encoding: Encoding, y: Array, sign: float) -> OutputSpec:
    """A given mean or amplitude is in the units of `y`, so the output transform must be linear."""
    y = y if len(y) else np.zeros(1)
    largest = float(np.abs(y).max()) or 1.0
    center = sign * model.mean if isinstance(model.mean, float) else largest * float(np.mean(y / largest))
    if model.amplitude is None:
        unit = math.hypot(*(y - center) / math.sqrt(len(y))) or largest
    else:
        unit = max(
            model.amplitude**0.5, float(np.abs(y / _MAX_STANDARDIZED - center / _MAX_STANDARDIZED).max())
        )
    transform = OutputTransform(center, unit / 2)
    diffuse_sd = _DIFFUSE_SD * float(np.abs(transform.forward(y)).max(initial=1.0))
    if isinstance(model.mean, float):
        mean = LinearMean(PolynomialBasis(), np.zeros(1), np.zeros((1, 0)))
    else:
        mean = _build_mean(
            model.mean if isinstance(model.mean, Basis) else Basis("constant"),
            encoding,
            diffuse_sd,
            center,
            unit,
            sign,
        )
    return OutputSpec(transform, mean, has_unit_amplitude=model.amplitude is not None)


def _build_mean(
    basis: Basis, encoding: Encoding, diffuse_sd: float, center: float, unit: float, sign: float
) -> LinearMean:
    terms = [[encoding.columns[name] for name in term] for term in basis.expand_terms(encoding.space)]
    if isinstance(basis.terms, str) and basis.mean is None and basis.sd is None:
        # The same functions in coordinates from −1 to 1, where one prior suits every coefficient.
        return LinearMean(
            PolynomialBasis(terms, -1.0, 2.0), np.zeros(len(terms)), diffuse_sd * np.eye(len(terms))
        )
    if basis.sd is None:
        largest = np.maximum(np.abs(encoding.origin), np.abs(encoding.origin + encoding.span))
        sds = 10 * (diffuse_sd + abs(center) / unit) / np.array([largest[term].prod() for term in terms])
    else:
        sds = np.full(len(terms), basis.sd) / unit
    coefficients = np.append(sign * np.full(len(terms), basis.mean or 0.0), -center) / unit
    polynomial = PolynomialBasis([*terms, []], encoding.origin, encoding.span)
    return LinearMean(polynomial, coefficients, np.diag(np.append(sds, 0.0)))
