"""A seeded fault injection campaign. Exits with 1 if a result was lost, duplicated or incorrect."""

import argparse
import json
import tempfile
from contextlib import nullcontext
from pathlib import Path

from benchmarks.faults.campaign import Settings, run_campaign
from tests.harness import Postgres

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("engine", choices=["sqlite", "postgres"])
parser.add_argument("--workers", dest="worker_count", type=int)
parser.add_argument("--faults", dest="fault_count", type=int)
parser.add_argument("--seconds", dest="evaluation_seconds", type=float, help="mean time of an evaluation")
parser.add_argument("--loss", dest="loss_rate", type=float, help="fraction of replies that are dropped")
parser.add_argument("--policy")
parser.add_argument("--seed", type=int)
parser.add_argument("--without-idempotency", dest="has_idempotency", action="store_false")
parser.add_argument("--without-spool", dest="has_spool", action="store_false")
parser.add_argument("--directory", type=Path, help="an empty directory in which to keep the logs")
options = {name: value for name, value in vars(parser.parse_args()).items() if value is not None}

with (
    tempfile.TemporaryDirectory() as temporary_directory,
    Postgres(is_durable=True) if options.pop("engine") == "postgres" else nullcontext() as postgres,
):
    directory = options.pop("directory", Path(temporary_directory)).absolute()
    report = run_campaign(directory, postgres, Settings(**options))
print(json.dumps(report, indent=2))
raise SystemExit(any(report["violations"].values()))
