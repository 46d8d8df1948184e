"""Evaluations on a Dask cluster. Needs `distributed`. For a real cluster, give `Client` its address."""

import time

from distributed import Client

import asktell


def simulate(x, y):
    time.sleep(0.2)
    return (x - 1) ** 2 + (y + 2) ** 2


if __name__ == "__main__":
    with Client(n_workers=2, host="127.0.0.1", dashboard_address=None) as dask, asktell.connect() as client:
        space = {"x": asktell.Float(-5, 5), "y": asktell.Float(-5, 5)}
        study = client.study("on-dask", space=space, minimize="error", budget=24)
        print(study.optimize(simulate, workers=2, executor=dask.get_executor()))
