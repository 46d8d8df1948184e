"""A server and two workers tune LZMA's settings for the source of Python's own `decimal` module."""

import _pydecimal
import json
import lzma
import multiprocessing
import subprocess
import sys
import tempfile
from pathlib import Path

import asktell

DATA = Path(_pydecimal.__file__).read_bytes()
MATCH_FINDERS = {"hc3": lzma.MF_HC3, "hc4": lzma.MF_HC4, "bt2": lzma.MF_BT2, "bt4": lzma.MF_BT4}


def compute_compressed_size(match_finder, **settings):
    filters = [{"id": lzma.FILTER_LZMA2, "mf": MATCH_FINDERS[match_finder], **settings}]
    return len(lzma.compress(DATA, filters=filters))


def open_study(client):
    return client.study(
        "lzma",
        space={
            "lc": asktell.Int(0, 4),
            "lp": asktell.Int(0, 4),
            "pb": asktell.Int(0, 4),
            "nice_len": asktell.Int(8, 273, log=True),
            "depth": asktell.Int(1, 1000, log=True),
            "match_finder": asktell.Choice(list(MATCH_FINDERS)),
        },
        constraints=["lc + lp <= 4"],
        minimize="bytes",
        budget=40,
    )


def run_worker(target):
    with asktell.connect(target) as client:
        open_study(client).optimize(compute_compressed_size)


def print_summary(target):
    with asktell.connect(target) as client:
        study = open_study(client)
        default_size, extreme_size = (
            len(lzma.compress(DATA, preset=preset)) for preset in (6, 9 | lzma.PRESET_EXTREME)
        )
        print(f"\n{study}\n")
        print(f"{len(DATA):>9,} bytes uncompressed")
        print(f"{default_size:>9,} with xz's defaults")
        print(f"{extreme_size:>9,} with xz -9 --extreme")
        print(f"{study.best().value:>9,.0f} with the settings found")


def main():
    with tempfile.TemporaryDirectory() as directory:
        serve_arguments = ["serve", "--json", "--target", f"{directory}/demo.db", "--listen", "127.0.0.1:0"]
        with (
            Path(directory, "server.log").open("w") as log,
            subprocess.Popen(
                [sys.executable, "-m", "asktell", *serve_arguments], stdout=subprocess.PIPE, stderr=log
            ) as server,
        ):
            try:
                target = json.loads(server.stdout.readline())["target"]
                print(f"Serving on {target}; starting two workers.", flush=True)
                with multiprocessing.get_context("spawn").Pool(2) as workers:
                    workers.map(run_worker, [target, target])
                print_summary(target)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
