"""Evaluations as Ray tasks. Needs `ray`. Set RAY_ADDRESS to use a running cluster."""

import time

import ray

import asktell


@ray.remote(num_cpus=1)
def simulate(x, y):
    time.sleep(0.2)
    return (x - 1) ** 2 + (y + 2) ** 2


if __name__ == "__main__":
    ray.init(include_dashboard=False)
    with asktell.connect() as client:
        space = {"x": asktell.Float(-5, 5), "y": asktell.Float(-5, 5)}
        study = client.study("on-ray", space=space, minimize="error", budget=24)
        # Each worker is a local thread that waits for its task.
        cpu_count = int(ray.cluster_resources()["CPU"])
        print(study.optimize(lambda **params: ray.get(simulate.remote(**params)), workers=cpu_count))
