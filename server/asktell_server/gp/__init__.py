"""Gaussian process regression on arrays: `fit.fit_gp` turns a `Dataset` and a `GPSpec` into a posterior.

Larger values are better. The posterior is on the scale of the output transform, where the data have
standard deviation 1.

Symbols and shapes: n observations, m query points, d input columns and p outputs. k is the kernel, K the
covariance matrix of the observations with noise, L its lower Cholesky factor, and θ the hyperparameters.
A *pullback* maps weights w to the gradient of Σ wᵢⱼ kᵢⱼ, which avoids an (m, n, d) Jacobian.
"""
