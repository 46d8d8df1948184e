"""The RPCs that query the model. Each validates its request first, since the optimizer's lock blocks asks."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from asktell import limits
from asktell.domain import validation
from asktell.domain.space import validate_partial_point
from asktell.domain.validation import Params
from asktell.errors import InvalidArgument
from asktell.serialization import pb, query_results
from asktell.serialization.scalars import get_optional_field, read_params
from asktell_server.service.context import ServiceContext
lazy from asktell_server.optimizer.analysis import stopping_criterion  # loads SciPy
lazy from asktell_server.optimizer.analysis.queries import ModelQueries
lazy from asktell_server.optimizer.blas_threads import limit_blas_threads  # loads SciPy

_DEFAULT_CREDIBLE_LEVEL = 0.9


class _QueryRequest:
    """Parses the fields of a query request, and validates them against the study's definition."""

    def __init__(self, context: ServiceContext, request: Any) -> None:
        self._context, self._request = context, request
        with context.read_study(request) as (db, self._study):
            self._definition = context.definitions.get_definition(db, self._study)

    @contextmanager
    def lock_model(self) -> Iterator[ModelQueries]:
        with self._context.optimizers.lock_optimizer(self._study) as optimizer, limit_blas_threads():
            yield optimizer.get_queries()

    def parse_outcome(self) -> str:
        name: str = self._request.outcome or self._definition.objective
        validation.validate_member(name, self._definition.outcome_names, "outcome", "outcome")
        return name

    def parse_objective(self) -> str:
        name = self.parse_outcome()
        validation.validate_member(name, self._definition.objectives, "outcome", "objective")
        return name

    def parse_weights(self) -> dict[str, float]:
        """Return the weight of each objective that a recommendation optimizes."""
        objectives, weights = self._definition.objectives, self._request.weights
        if self._request.outcome:
            if weights:
                raise InvalidArgument("weights: give either `outcome` or `weights`")
            return {self.parse_objective(): 1.0}
        for name, weight in weights.items():
            validation.validate_member(name, objectives, "weights", "objective")
            validation.validate_finite(weight, f"weights.{name}", 0, 1e100)
        if not any(weights.get(name, 1.0) for name in objectives):
            raise InvalidArgument("weights: at least one weight must be above zero")
        return {name: weights.get(name, 1.0) for name in objectives}

    def parse_level(self) -> float:
        if (level := get_optional_field(self._request, "level")) is None:
            return _DEFAULT_CREDIBLE_LEVEL
        return validation.validate_finite(level, "level", 0.001, 0.999999)

    def parse_sample_count(self) -> int:
        return validation.validate_int(self._request.count or 1, "count", 1, limits.PATHS)

    def parse_optimum_count(self) -> int:
        count = self.parse_sample_count()
        _check_value_count(count * len(self._definition.space), "count")
        return count

    def parse_fixed_params(self) -> Params:
        params = read_params(self._request.fixed)
        return validate_partial_point(self._definition.space, params, "fixed", check_bounds=True)

    def parse_points(self, max_point_count: int, sample_count: int = 0) -> list[Params]:
        points = validation.validate_list(self._request.points, "points", max_point_count)
        _check_value_count(len(points) * max(sample_count, len(self._definition.space)), "points")
        return [
            self._definition.validate_point(read_params(point.params), f"points[{index}]")
            for index, point in enumerate(points)
        ]


def _check_value_count(value_count: int, field_name: str) -> None:
    if value_count > limits.NUMBERS:
        raise InvalidArgument(
            f"{field_name}: {value_count:,} numbers are more than the limit of {limits.NUMBERS:,}; "
            "split the request"
        )


def predict_outcome(context: ServiceContext, request: pb.PredictRequest) -> pb.Predictions:
    query = _QueryRequest(context, request)
    outcome = query.parse_objective() if request.improvement else query.parse_outcome()
    level, points = query.parse_level(), query.parse_points(limits.POINTS)
    with query.lock_model() as model:
        columns = model.predict(points, outcome, level, request.improvement, request.gradient)
    return pb.Predictions(**columns)


def sample_paths(context: ServiceContext, request: pb.SampleRequest) -> pb.Paths:
    query = _QueryRequest(context, request)
    outcome, sample_count = query.parse_outcome(), query.parse_sample_count()
    points = query.parse_points(limits.PATH_POINTS, sample_count)
    with query.lock_model() as model:
        paths = model.sample_paths(points, outcome, sample_count, request.seed)
    return pb.Paths(paths=[pb.Paths.Path(values=values) for values in paths.tolist()])


def recommend_point(context: ServiceContext, request: pb.RecommendRequest) -> pb.Recommendation:
    query = _QueryRequest(context, request)
    weights, fixed_params, level = query.parse_weights(), query.parse_fixed_params(), query.parse_level()
    with query.lock_model() as model:
        return query_results.write_recommendation(model.recommend(weights, fixed_params, level))


def sample_optima(context: ServiceContext, request: pb.SampleOptimaRequest) -> pb.Optima:
    query = _QueryRequest(context, request)
    objective, fixed_params = query.parse_objective(), query.parse_fixed_params()
    optimum_count = query.parse_optimum_count()
    with query.lock_model() as model:
        optima = model.sample_optima(objective, fixed_params, optimum_count, request.seed)
    return query_results.write_optima(optima)


def estimate_probability_to_beat(context: ServiceContext, request: pb.ChanceToBeatRequest) -> pb.Chance:
    query = _QueryRequest(context, request)
    objective, fixed_params = query.parse_objective(), query.parse_fixed_params()
    threshold = validation.validate_finite(get_optional_field(request, "value"), "value")
    with query.lock_model() as model:
        return pb.Chance(probability=model.estimate_probability_to_beat(objective, fixed_params, threshold))


def get_importances(context: ServiceContext, request: pb.OutcomeRequest) -> pb.Importances:
    query = _QueryRequest(context, request)
    outcome = query.parse_outcome()
    with query.lock_model() as model:
        importances = model.compute_importances(outcome)
    return pb.Importances(names=importances, shares=importances.values())


def get_related_weights(context: ServiceContext, request: pb.StudyRequest) -> pb.RelatedWeights:
    with _QueryRequest(context, request).lock_model() as model:
        weights = model.estimate_related_weights()
    return pb.RelatedWeights(names=weights, weights=weights.values())


def check_model(context: ServiceContext, request: pb.CheckModelRequest) -> pb.ModelCheck:
    query = _QueryRequest(context, request)
    outcome, level = query.parse_outcome(), query.parse_level()
    with query.lock_model() as model:
        model_check = model.cross_validate(outcome, level)
    return query_results.write_check(model_check)


def get_stopping_advice(context: ServiceContext, request: pb.AdviseRequest) -> pb.Advice:
    gain = validation.validate_positive(request.gain, "gain") if request.HasField("gain") else None
    with _QueryRequest(context, request).lock_model() as model:
        return query_results.write_advice(stopping_criterion.advise(model, gain))
