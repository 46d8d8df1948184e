"""Optuna integration: a sampler that uses asktell's optimizer, and an importer for Optuna studies."""

from asktell.optuna.importer import import_study
from asktell.optuna.sampler import Sampler

__all__ = ["Sampler", "import_study"]
