"""Queries to a study's model. They change neither the study nor its next suggestions."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any

from asktell import limits
from asktell.domain import validation
from asktell.domain.query_results import Advice, ModelCheck, Optimum, Prediction, Recommendation
from asktell.serialization import pb, query_results
from asktell.serialization.scalars import write_user_params
from asktell.transport.connection import Connection


class ModelQueryMixin(ABC):
    """`outcome` defaults to the first objective. `fixed` maps parameter names to fixed values, as in `ask`.

    A query that needs a model raises `NotFound` if the outcome has no observations.
    """

    connection: Connection

    @abstractmethod
    def build_request(self, message_type: type[Any], **fields: Any) -> Any: ...

    def predict(
        self,
        points: Iterable[Mapping[str, Any]],
        outcome: str | None = None,
        level: float = 0.9,
        *,
        improvement: bool = False,
        gradient: bool = False,
    ) -> list[Prediction]:
        """Return the posterior of the noise-free outcome at each point, with an interval at `level`."""
        request = self._build_query(
            pb.PredictRequest,
            outcome,
            level=validation.validate_float(level, "level"),
            improvement=validation.validate_bool(improvement, "improvement"),
            gradient=validation.validate_bool(gradient, "gradient"),
        )
        _write_points(request.points, points, limits.POINTS)
        return query_results.read_predictions(self.connection.call("Predict", request))

    def sample(
        self, points: Iterable[Mapping[str, Any]], n: int = 1, outcome: str | None = None, seed: int = 0
    ) -> list[list[float]]:
        """Return `n` joint posterior samples at `points`. The same `seed` gives the same samples."""
        request = self._build_query(pb.SampleRequest, outcome, **_validate_sampling_fields(n, seed))
        _write_points(request.points, points, limits.PATH_POINTS)
        return [list(path.values) for path in self.connection.call("Sample", request).paths]

    def recommend(
        self,
        fixed: Mapping[str, Any] | None = None,
        outcome: str | None = None,
        level: float = 0.9,
        *,
        weights: Mapping[str, float] | None = None,
    ) -> Recommendation:
        """Return the point with the best posterior mean among those that are probably feasible.

        With several objectives and no `outcome`, return a trade-off on the predicted Pareto front. A larger
        entry of `weights` brings that objective closer to its own optimum; the default weight is 1.
        """
        weights = validation.validate_mapping(weights or {}, "weights", validation.validate_float)
        request = self._build_query(
            pb.RecommendRequest,
            outcome,
            fixed,
            level=validation.validate_float(level, "level"),
            weights=weights,
        )
        return query_results.read_recommendation(self.connection.call("Recommend", request))

    def optimum(
        self, n: int = 100, fixed: Mapping[str, Any] | None = None, outcome: str | None = None, seed: int = 0
    ) -> list[Optimum]:
        """Return the optima of `n` posterior samples, omitting samples that have no feasible point."""
        request = self._build_query(
            pb.SampleOptimaRequest, outcome, fixed, **_validate_sampling_fields(n, seed)
        )
        return query_results.read_optima(self.connection.call("SampleOptima", request))

    def chance_to_beat(
        self, value: float, fixed: Mapping[str, Any] | None = None, outcome: str | None = None
    ) -> float:
        """Return the probability that some feasible point is better than `value`."""
        request = self._build_query(
            pb.ChanceToBeatRequest, outcome, fixed, value=validation.validate_float(value, "value")
        )
        return float(self.connection.call("ChanceToBeat", request).probability)

    def importances(self, outcome: str | None = None) -> dict[str, float]:
        """Return each parameter's share of the outcome's variation over the space, in descending order."""
        response = self.connection.call("GetImportances", self._build_query(pb.OutcomeRequest, outcome))
        return dict(zip(response.names, response.shares, strict=True))

    def related_weights(self) -> dict[str, float]:
        """Return the learned weight of each related study by name, in descending order."""
        response = self.connection.call("GetRelatedWeights", self.build_request(pb.StudyRequest))
        return dict(zip(response.names, response.weights, strict=True))

    def check(self, outcome: str | None = None, level: float = 0.9) -> ModelCheck:
        """Run leave-one-out cross-validation, and report whether the model is reliable."""
        request = self._build_query(
            pb.CheckModelRequest, outcome, level=validation.validate_float(level, "level")
        )
        return query_results.read_check(self.connection.call("CheckModel", request))

    def advice(self, gain: float | None = None) -> Advice:
        """Return whether to stop. `gain` is the smallest improvement that justifies more trials."""
        request = self.build_request(
            pb.AdviseRequest, gain=None if gain is None else validation.validate_float(gain, "gain")
        )
        return query_results.read_advice(self.connection.call("Advise", request))

    def _build_query(
        self,
        message_type: type[Any],
        outcome: str | None,
        fixed: Mapping[str, Any] | None = None,
        **fields: Any,
    ) -> Any:
        request = self.build_request(
            message_type,
            outcome="" if outcome is None else validation.validate_name(outcome, "outcome"),
            **fields,
        )
        if fixed is not None:
            write_user_params(request.fixed, fixed, "fixed")
        return request


def _validate_sampling_fields(n: object, seed: object) -> dict[str, Any]:
    return {
        "count": validation.validate_int(n, "n", 1, limits.PATHS),
        "seed": validation.validate_int(seed, "seed", 0),
    }


def _write_points(messages: Any, points: Any, max_count: int) -> None:
    if hasattr(points, "columns") and hasattr(points, "to_dict"):
        # In a data frame, NaN marks an inactive parameter.
        points = [
            {name: value for name, value in row.items() if value == value}
            for row in points.to_dict("records")
        ]
    for index, point in enumerate(validation.validate_list(points, "points", max_count)):
        write_user_params(messages.add().params, point, f"points[{index}]")
