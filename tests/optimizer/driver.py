"""Drives an optimizer as the service does."""

from asktell.domain.definition import Definition
from asktell.domain.parameters import Float
from asktell.domain.records import Observation
from asktell_server.optimizer.history import FAILED
from asktell_server.optimizer.optimizer import Optimizer
from asktell_server.optimizer.state import OptimizerState, compute_fingerprint
from asktell_server.optimizer.surrogates.cache import SurrogateCache, Surrogates


def create_cube(dimension):
    return {f"x{i}": Float(0, 1) for i in range(dimension)}


def quadratic(**params):
    return sum((value - 0.3) ** 2 for value in params.values())


class Driver:
    def __init__(self, space, **settings):
        if "maximize" not in settings:
            settings.setdefault("minimize", "y")
        self.definition = Definition.create(space=space, **settings)
        self.optimizer = Optimizer(self.definition)
        self.optimizer.validate_definition()
        self.trials, self.state, self.ask_count, self.finish_reason = [], b"", 0, ""

    def restart(self):
        self.optimizer = Optimizer(self.definition)
        self.optimizer.history.observe(reversed(self.trials))

    def ask(self, count=1, fixed=None):
        points, self.state, self.finish_reason = self.optimizer.suggest(
            [fixed or {}] * count, self.ask_count, self.state
        )
        self.ask_count += 1
        assert all(point.source != "fallback" for point in points if point)
        return [self.add(point.params, state="running", source=point.source) for point in points if point]

    def add(self, params, value=None, state="completed", source="added", **fields):
        trial = Observation(id=len(self.trials) + 1, state=state, params=params, source=source)
        self.trials.append(trial)
        self.tell(trial, value, state, **fields)
        return trial

    def tell(self, trial, value, state="completed", noise=None, gradient=None):
        """A completed trial without a value has failed."""
        trial.state = "failed" if value is None and state == "completed" else state
        trial.values = {} if value is None else value if isinstance(value, dict) else {"y": value}
        trial.noise, trial.gradient = {} if noise is None else {"y": noise}, gradient or {}
        trial.cost = (
            None if state == "running" else self.definition.compute_cost(trial.params, trial.values, None)
        )
        self.optimizer.history.observe([trial])

    def run(self, objective, round_count, fixed=None):
        for _ in range(round_count):
            for trial in self.ask(fixed=fixed):
                self.tell(trial, objective(**trial.params))
        return self

    def fit_search_model(self):
        """Return the surrogate of `y` that the next ask uses."""
        history = self.optimizer.history
        state = OptimizerState.load(
            self.state, compute_fingerprint(self.definition), history.count_trials(FAILED)
        )
        return Surrogates(SurrogateCache(history, self.optimizer.config), state.warm_starts).get_outcome("y")

    @property
    def points(self):
        return [tuple(trial.params.values()) for trial in self.trials]

    @property
    def sources(self):
        return {trial.source for trial in self.trials}

    @property
    def best_value(self):
        return min(trial.values["y"] for trial in self.trials if trial.state == "completed")
