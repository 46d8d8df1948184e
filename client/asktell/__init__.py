"""Bayesian optimization as a durable service."""

from asktell.client import Client, connect
from asktell.domain.censored import Censored
from asktell.domain.definition import Convergence
from asktell.domain.early_stopping import EarlyStopping
from asktell.domain.model_config import GP, Basis, Wave
from asktell.domain.parameters import Choice, Float, Int, Ordinal
from asktell.domain.space import Pool
from asktell.errors import (
    BrokenWorker,
    Conflict,
    Error,
    InvalidArgument,
    NotFound,
    PermissionDenied,
    StudyFinished,
    Unavailable,
)
from asktell.status import Status
from asktell.study import Study
from asktell.trial import Trial
lazy from asktell import optuna as optuna  # these two need optional packages, so `__all__` omits them
lazy from asktell import sklearn as sklearn

__version__ = "0.1.0"

__all__ = [
    "GP",
    "Basis",
    "BrokenWorker",
    "Censored",
    "Choice",
    "Client",
    "Conflict",
    "Convergence",
    "EarlyStopping",
    "Error",
    "Float",
    "Int",
    "InvalidArgument",
    "NotFound",
    "Ordinal",
    "PermissionDenied",
    "Pool",
    "Status",
    "Study",
    "StudyFinished",
    "Trial",
    "Unavailable",
    "Wave",
    "connect",
]


def __dir__() -> list[str]:
    """Omit the modules that need optional packages, which `help` and `inspect.getmembers` would import."""
    return [name for name in globals() if name not in ("optuna", "sklearn")]
