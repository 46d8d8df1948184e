"""Fuzz one server with generated requests, and the constraint parser with generated expressions."""

import json
import random
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import click

from asktell.serialization import RPCS
from tests.harness import Postgres
from tests.network import generators
from tests.network.fuzzer import Fuzzer


@click.command(help=__doc__)
@click.option("--requests", "request_count", default=10_000)
@click.option("--rules", "constraint_count", default=200_000)
@click.option("--seed", default=0)
@click.option("--postgres", is_flag=True)
def main(request_count, constraint_count, seed, postgres):
    rng = random.Random(seed)
    constraints = (generators.generate_constraint(rng) for _ in range(constraint_count))
    accepted_count = sum(map(generators.is_valid_constraint, constraints))
    print(f"{constraint_count:,} constraints: {accepted_count:,} accepted")
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        database = (
            stack.enter_context(Postgres()).create_database() if postgres else str(directory / "studies.db")
        )
        fuzzer = Fuzzer(database, directory / "log", seed).run(request_count)
        lines = fuzzer.log_path.read_text().splitlines()
    print(f"{fuzzer.status_counts.total():,} requests: {dict(fuzzer.status_counts)}")
    print(f"calls accepted at least once: {len(fuzzer.accepted_counts)} of {len(RPCS)}")
    print(f"peak memory: {fuzzer.peak_memory_bytes >> 20} MiB")
    print(f"slowest request: {fuzzer.slowest_request[0]:.1f} s, {fuzzer.slowest_request[1]}")
    events = [json.loads(line) if line.startswith("{") else {"traceback": line} for line in lines]
    traceback_counts = Counter(
        f"{event.get('event')}: {event['traceback'][-700:]}" for event in events if "traceback" in event
    )
    for traceback, count in traceback_counts.most_common():
        print(f"\nlogged {count} times: {traceback}")
    print(f"\nfailures: {len(fuzzer.failures)}", *fuzzer.failures, sep="\n")
    raise SystemExit(bool(fuzzer.failures))


if __name__ == "__main__":
    main()
