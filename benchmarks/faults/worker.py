"""Three kinds of worker, which log each operation and its outcome to the event FIFO."""

import random
import time
from contextlib import contextmanager

import asktell
from asktell.cli import main
from asktell.transport.spool import Spool
from benchmarks.faults.events import write_event

STUDY_NAME = "faults"
PARAMETER_NAMES = "abcd"
# If SIGTERM ends `sleep`, the program exits with 0 and its last line is a progress value, not a result.
PROGRAM = r"""
trap 'exit 0' TERM
echo 999
value=0.${ASKTELL_TRIAL_ID}0$$1
format='{"event":"obtained","kind":"tell","value":%s,"key":"%s","params":{"a":%s,"b":%s,"c":%s,"d":%s}}\n'
sleep "$1" && printf "$format" "$value" "$ASKTELL_TRIAL_KEY" "$3" "$4" "$5" "$6" > "$2" && echo "$value"
exit 0
"""


class Worker:
    def __init__(self, target, name, directory, settings, seed):
        self.target, self.name, self.directory, self.settings = target, name, directory, settings
        self.event_path = directory / "events"
        self.rng = random.Random(seed)

    def run_loop(self):
        """Tell results, and mix in adds, corrections and withdrawals."""
        study = self._open_study()
        for trial in study:
            trial.tell(self._evaluate_point(trial.params, trial.key))
            if self.rng.random() < 0.3:
                params = {name: self.rng.random() for name in PARAMETER_NAMES}
                with self._log_call(value := self._evaluate_point(params, kind="add")):
                    (trial_id,) = study.add_many([(params, value)])  # `add` would also wait for a read
                self._revise_result(study.trial(trial_id))
            self._revise_result(trial)

    def run_optimize(self):
        self._open_study().optimize(lambda **params: self._evaluate_point(params), 2, progress=False)

    def run_program(self):
        self._install_hooks()
        options = ["--target", self.target, "--logs", self.directory / "logs", "--quiet", "--grace", 1]
        options += ["--worker", self.name] if self.name else []
        program = ["sh", self.directory / "program.sh", self.settings.evaluation_seconds, self.event_path]
        program += [f"{{{name}}}" for name in PARAMETER_NAMES]
        main(list(map(str, ["run", STUDY_NAME, *options, "--", *program])))

    def _open_study(self):
        self._install_hooks()
        return asktell.connect(self.target, worker=self.name).study(STUDY_NAME)

    def _revise_result(self, trial):
        while self.rng.random() < 0.2:
            with self._log_call(value := self._evaluate_point(trial.params, None, "correction", trial.value)):
                trial.correct(value)
        if self.rng.random() < 0.1:
            with self._log_call(value := self._evaluate_point(trial.params, None, "withdrawal", trial.value)):
                trial.withdraw(repr(value))

    def _evaluate_point(self, params, key=None, kind="tell", replaces=None):
        time.sleep(self.rng.uniform(0, 2 * self.settings.evaluation_seconds))
        # The noise makes every value unique, so the checker can follow it.
        value = sum((x - 0.3) ** 2 for x in params.values()) + 0.01 * self.rng.random()
        write_event(self.event_path, "obtained", value, kind=kind, params=params, key=key, replaces=replaces)
        return value

    @contextmanager
    def _log_call(self, value):
        write_event(self.event_path, "submitted", value)
        try:
            yield
        except (asktell.Conflict, asktell.InvalidArgument, asktell.NotFound) as error:
            write_event(self.event_path, "rejected", value, error=str(error)[:500])
            raise
        write_event(self.event_path, "acknowledged", value)

    def _install_hooks(self):
        original_write_entry, original_tell = Spool.write_entry, asktell.Trial.tell

        def write_entry(spool, method, request, *arguments):
            entry = original_write_entry(spool, method, request, *arguments)
            if not self.settings.has_spool:
                entry.remove()
            if method == "Withdraw":
                write_event(self.event_path, "spooled", float(request.reason))
            elif method != "Fail":
                result = request.results[0] if method == "AddResults" else request
                write_event(self.event_path, "spooled", result.values.get("y", result.value))
            return entry

        def tell(trial, value):
            with self._log_call(value):
                original_tell(trial, value)

        Spool.write_entry, asktell.Trial.tell = write_entry, tell
