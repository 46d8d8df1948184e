"""Trials in, suggested points out.

`history` stores the trials as arrays. `surrogates` fits a Gaussian process per outcome, one of the `policies`
builds an `acquisition` from them, and `optim` maximizes it over a `space`. `analysis` answers queries.

Points x are (m, d) arrays in the coordinates of `space.encoding`. Objectives are signed to be maximized.
"""
