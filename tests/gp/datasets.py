"""Small datasets and fits for the tests of the Gaussian process."""

from dataclasses import replace

import numpy as np

from asktell_server.gp.config import GPConfig
from asktell_server.gp.dataset import Dataset
from asktell_server.gp.fit import fit_gp
from asktell_server.gp.metric import Metric
from asktell_server.gp.model import GPSpec

NO_WARPS = {"min_tail_ratio": np.inf}


def sample_cube(count, dimension=2, seed=0):
    return np.random.default_rng(seed).random((count, dimension))


def create_metric(dimension, categorical_columns=()):
    return Metric(np.isin(np.arange(dimension), categorical_columns))


def fit_values(x, y, warm_start=None, categorical_columns=(), covariates=None, **config):
    dataset = Dataset.from_values(create_metric(x.shape[1], categorical_columns), x, np.asarray(y, float))
    spec = GPSpec(replace(GPConfig(), **config), covariates=covariates)
    return fit_gp(dataset, spec, warm_start, np.random.default_rng(0))


def predict_median(model, x):
    return model.transform.inverse(model.posterior.predict_mean(x))


def compute_finite_differences(function, x, columns=slice(None), step=1e-6):
    steps = step * np.eye(x.shape[-1])[columns]
    return np.transpose([(function(x + h) - function(x - h)) / (2 * step) for h in steps])
