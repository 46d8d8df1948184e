"""Progress on standard error: one line per trial, plus a progress bar if it is a terminal."""

from typing import TYPE_CHECKING, Self

import rich.console
import rich.progress

from asktell.domain import formatting
from asktell.trial import Trial

if TYPE_CHECKING:
    from asktell.study import Study


class ProgressDisplay:
    def __init__(self, study: Study, is_enabled: bool) -> None:
        self._study = study
        self._console = rich.console.Console(stderr=True, force_jupyter=False, quiet=not is_enabled)
        self._bar = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.MofNCompleteColumn(),
            rich.progress.TimeElapsedColumn(),
            rich.progress.TextColumn("{task.fields[details]}", markup=False),
            console=self._console,
            # Do not redirect the objective's output, and start no thread that could hold a lock at a fork.
            auto_refresh=False,
            redirect_stdout=False,
            redirect_stderr=False,
            disable=not (is_enabled and self._console.is_terminal),
        )
        self._task_id = self._bar.add_task(study.name, total=None, details="")

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def refresh_bar(self) -> None:
        if self._bar.disable:
            return
        status = self._study.status()
        details = [
            f"{status.counts[state]} {state}" for state in ("running", "failed") if status.counts[state]
        ]
        details += ["paused"] if status.paused else []
        details += [f"best {formatting.format_value(status.best.value)}"] if status.best else []
        finished_count = status.spent - status.counts["running"]
        self._bar.update(
            self._task_id,
            total=status.budget,
            completed=finished_count,
            details=", ".join(details),
            refresh=True,
        )

    def log_result(self, trial: Trial) -> None:
        result = formatting.format_named_values(trial.values) or _get_last_line(trial.reason)
        self._print_line(
            f"Trial {trial.id} {trial.state}: {result} at {formatting.format_named_values(trial.params)}"
        )

    def log_warning(self, trial: Trial, event: str, reason: str) -> None:
        self._print_line(f"Trial {trial.id} {event}: {_get_last_line(reason)}")

    def _print_line(self, line: str) -> None:
        self._console.print(line, markup=False, highlight=False, emoji=False, soft_wrap=True)


def _get_last_line(reason: str) -> str:
    return formatting.escape_control_characters(reason.strip().rpartition("\n")[2][:300])
