"""A stationary kernel over the parameters and a fidelity."""

from dataclasses import dataclass, field

import numpy as np

from asktell_server.gp.config import GPConfig
from asktell_server.gp.kernels.stationary import StationarySpec
from asktell_server.gp.linalg import Array
from asktell_server.gp.priors import HyperparameterPrior


@dataclass(frozen=True, eq=False)
class FidelitySpec(StationarySpec):
    """The lengthscale of `column` sets the correlation between fidelities. Its prior is long and wide."""

    column: int = field(kw_only=True)

    def build_prior(self, ranges: Array, config: GPConfig) -> HyperparameterPrior:
        prior, column = super().build_prior(ranges, config), self.column
        if np.isnan(self.fixed_lengthscales[column]):
            prior.mode[column] = np.log(config.fidelity_lengthscale)
            prior.sd[column], prior.shared_sd[column] = config.log_fidelity_lengthscale_sd, 0.0
        return prior
