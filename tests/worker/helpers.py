from collections import Counter
from pathlib import Path

import psutil

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"


def count_states(study):
    return Counter(trial.state for trial in study.trials())


def has_exited(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
