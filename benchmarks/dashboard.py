"""Measure the page load time of a large study, and the slowdown of a worker while the page is open.

    python -m benchmarks.dashboard

Requires Chromium on PATH. The server, the worker and the browser all run on this machine.
"""

import argparse
import math
import random
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import psutil
from playwright.sync_api import sync_playwright

import asktell
from tests.harness import Server

SPACE = {f"x{i}": asktell.Float(0, 1) for i in range(6)}
BROWSER_OPTIONS = {"executable_path": shutil.which("chromium"), "args": ["--disable-gpu"]}
MILESTONES = {"summary": "#summary", "first figure": ".history .point", "advice": ".advice .params"}
# Polls every 20 ms, because Playwright's own wait polls only every 500 ms.
WAIT_FOR_SELECTOR_SCRIPT = """async selector => {
    while (!document.querySelector(selector)) await new Promise(resolve => setTimeout(resolve, 20));
}"""


def objective(params):
    return sum((i + 1) * (x - 0.3) ** 2 + 0.1 * math.sin(9 * x) for i, x in enumerate(params.values()))


def create_populated_study(client, name, trial_count):
    study = client.study(name, space=SPACE, minimize="loss", seed=1)
    rng = random.Random(1)
    points = [{parameter: rng.random() for parameter in SPACE} for _ in range(trial_count)]
    study.add_many((point, objective(point)) for point in points)
    return study


def load_page(context, server, name):
    """Return the study's page, and the seconds until each element of `MILESTONES` exists."""
    page = context.new_page()
    start, seconds = time.perf_counter(), {}
    page.goto(f"{server.urls['http']}/study?study={name}", wait_until="commit")
    for milestone, selector in MILESTONES.items():
        page.evaluate(WAIT_FOR_SELECTOR_SCRIPT, selector)
        seconds[milestone] = time.perf_counter() - start
    return page, seconds


def measure_page_load(chromium, database, trial_count, repeat_count):
    """Print the median load times. The profile is persistent, which Chromium's code cache requires."""
    with asktell.connect(database) as client:
        create_populated_study(client, "large", trial_count)
    runs = {"new server and browser": [], "second visit": [], "third visit": []}
    for _ in range(repeat_count):
        with (
            Server(database, "--http", "127.0.0.1:0") as server,
            chromium.launch_persistent_context("", **BROWSER_OPTIONS) as context,
        ):
            while psutil.Process(server.process.pid).cpu_percent(0.3) > 5:
                pass  # the server is still importing SciPy
            for timings in runs.values():
                page, seconds = load_page(context, server, "large")
                timings.append(seconds)
                page.close()
    print(f"Seconds until visible, at {trial_count:,} trials (median of {repeat_count}):")
    for kind, timings in runs.items():
        medians = (f"{name} {statistics.median(run[name] for run in timings):.2f}" for name in MILESTONES)
        print(f"  {kind}: {', '.join(medians)}", flush=True)


def run_rounds(study, should_stop):
    """Run rounds back to back until `should_stop(round_count, seconds)`, and return those two values."""
    round_count, start = 0, time.perf_counter()
    while not should_stop(round_count, time.perf_counter() - start):
        trial = study.ask()
        trial.tell(objective(trial.params))
        round_count += 1
    return round_count, time.perf_counter() - start


def measure_worker_slowdown(browser, database, trial_count, duration_seconds):
    """Print the time per round with and without an open page.

    The three studies share a seed, so they do the same work. One baseline runs before the monitored study and
    one after it, which shows the drift in machine speed.
    """
    with (
        Server(database, "--http", "127.0.0.1:0") as server,
        asktell.connect(server.target) as client,
        browser.new_context(viewport={"width": 1400, "height": 3000}) as context,  # fits every figure
    ):
        baseline_before, monitored, baseline_after = (
            create_populated_study(client, f"{name}-{trial_count}", trial_count) for name in "abc"
        )
        for study in (baseline_before, monitored, baseline_after):
            run_rounds(study, lambda completed_count, _: completed_count == 3)
        round_count, seconds_before = run_rounds(
            baseline_before, lambda _, elapsed: elapsed > duration_seconds
        )
        page, _ = load_page(context, server, monitored.name)
        page.evaluate(WAIT_FOR_SELECTOR_SCRIPT, "main:not(:has([aria-busy]))")
        panel_requests = []
        page.on("request", lambda request: "/panel?" in request.url and panel_requests.append(request))
        _, seconds_during = run_rounds(monitored, lambda completed_count, _: completed_count == round_count)
        page.wait_for_timeout(1)  # delivers the events
        page.close()
        _, seconds_after = run_rounds(
            baseline_after, lambda completed_count, _: completed_count == round_count
        )
    print(
        f"From {trial_count:,} trials, {round_count} rounds: "
        f"{1000 * seconds_before / round_count:.1f} and "
        f"{1000 * seconds_after / round_count:.1f} ms without a page, "
        f"{1000 * seconds_during / round_count:.1f} ms with a page open "
        f"({2 * seconds_during / (seconds_before + seconds_after) - 1:+.1%}); "
        f"{len(panel_requests)} figures redrawn",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trials", type=int, default=20_000)
    parser.add_argument("--repeats", type=int, default=3, help="number of page load measurements")
    parser.add_argument(
        "--seconds", type=float, default=90, help="worker run time; must cover a refresh of the model plots"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, sync_playwright() as playwright:
        database = Path(directory) / "studies.db"
        measure_page_load(playwright.chromium, database, options.trials, options.repeats)
        browser = playwright.chromium.launch(**BROWSER_OPTIONS)
        for trial_count in (50, options.trials):
            measure_worker_slowdown(browser, database, trial_count, options.seconds)


if __name__ == "__main__":
    main()
