"""Measure time and memory as a function of the trial count, over gRPC on SQLite."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import asktell
from benchmarks.speed.common import (
    create_study,
    format_milliseconds,
    generate_results,
    measure_seconds,
    print_header,
    print_row,
    run_round,
)
from tests.harness import Server


def read_peak_megabytes(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) // 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", default=["2000x10", "20000x10", "100000x10", "500x200"])
    print_header(
        "trials × parameters",
        "add all, ms",
        "first ask, ms",
        "round, ms",
        "best, ms",
        "list all, ms",
        "peak MB",
    )
    for size in parser.parse_args().sizes:
        results = generate_results(*map(int, size.split("x")), seed=0)
        with tempfile.TemporaryDirectory() as directory, Server(f"{directory}/asktell.db") as server:
            client = asktell.connect(server.target)
            run_round(create_study(client, "warm-up", results[:30]))
            add_seconds = measure_seconds(partial(create_study, client, "long", results))
            step = partial(run_round, study := client.study("long"))
            durations = (
                add_seconds,
                measure_seconds(step),
                measure_seconds(step, 24),
                measure_seconds(study.best, 20),
                measure_seconds(study.trials),
            )
            print_row(
                size.replace("x", " × "), *map(format_milliseconds, durations), read_peak_megabytes(server)
            )


if __name__ == "__main__":
    main()
