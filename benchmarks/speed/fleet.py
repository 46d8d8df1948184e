"""Measure throughput with many concurrent workers, each with its own connection and no evaluation time."""

import argparse
import multiprocessing
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from statistics import median, quantiles

import asktell
from benchmarks.speed.common import (
    create_space,
    format_milliseconds,
    perturbed_quadratic,
    print_header,
    print_row,
)
from benchmarks.speed.growth import read_peak_megabytes
from tests.harness import Postgres, Server

PROCESS_COUNT = 4


def run_worker(target, name, start_time, end_time):
    """Return the ask and tell latencies in seconds. Retries are disabled, so any error ends the benchmark."""
    ask_seconds, tell_seconds = [], []
    with asktell.connect(target, patience=0) as client:
        trials = iter(client.study(name))
        time.sleep(max(0, start_time - time.time()))
        while (ask_start := time.time()) < end_time:
            trial = next(trials)
            tell_start = time.time()
            trial.tell(perturbed_quadratic(trial.params))
            ask_seconds.append(tell_start - ask_start)
            tell_seconds.append(time.time() - tell_start)
    return ask_seconds, tell_seconds


def run_worker_threads(jobs):
    with ThreadPoolExecutor(len(jobs)) as executor:
        return list(executor.map(lambda job: run_worker(*job), jobs))


def measure_throughput(servers, worker_count, study_count, duration_seconds):
    client = asktell.connect(servers[0].target)
    studies = [
        client.study(f"{study_count}-{i}", space=create_space(6), minimize="y") for i in range(study_count)
    ]
    start = time.time() + 8
    jobs = [
        (servers[i % len(servers)].target, studies[i % study_count].name, start, start + duration_seconds)
        for i in range(worker_count)
    ]
    with multiprocessing.get_context("spawn").Pool(PROCESS_COUNT) as pool:
        job_groups = [jobs[i::PROCESS_COUNT] for i in range(PROCESS_COUNT)]
        latencies = [*group_latencies for group_latencies in pool.map(run_worker_threads, job_groups)]
    elapsed, round_counts = time.time() - start, [len(ask_seconds) for ask_seconds, _ in latencies]
    trials = [(study.name, trial) for study in studies for trial in study.trials("completed")]
    assert len(trials) == sum(round_counts)
    duplicate_count = len(trials) - len({(name, *trial.params.values()) for name, trial in trials})
    p99 = [quantiles([*seconds for seconds in column], n=100)[-1] for column in zip(*latencies, strict=True)]
    fallback_count = sum(trial.source == "fallback" for _, trial in trials)
    fairness = f"{min(round_counts) / median(round_counts):.2f}"
    return (
        f"{sum(round_counts) / elapsed:.0f}",
        *map(format_milliseconds, p99),
        fairness,
        duplicate_count,
        fallback_count,
        max(map(read_peak_megabytes, servers)),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=256)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--only", choices=["sqlite", "postgres"])
    options = parser.parse_args()
    print_header(
        "servers",
        "studies",
        "rounds/s",
        "ask p99, ms",
        "tell p99, ms",
        "slowest / median worker",
        "repeated points",
        "fallbacks",
        "peak MB",
    )
    for engine in [options.only] if options.only else ["sqlite", "postgres"]:
        for study_count in (1, 100):
            with ExitStack() as stack:
                if engine == "sqlite":
                    databases = [f"{stack.enter_context(tempfile.TemporaryDirectory())}/fleet.db"]
                else:
                    databases = [stack.enter_context(Postgres(is_durable=True)).create_database()] * 2
                servers = [stack.enter_context(Server(database)) for database in databases]
                print_row(
                    f"{len(servers)} on {engine}",
                    study_count,
                    *measure_throughput(servers, options.workers, study_count, options.seconds),
                )


if __name__ == "__main__":
    main()
