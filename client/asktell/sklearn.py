"""`SearchCV`, a scikit-learn search estimator that a study drives."""

import json
import math
import os
import pickle
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import batched
from numbers import Integral
from pathlib import Path
from typing import Any, ClassVar, Self

import joblib
import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import check_cv
from sklearn.model_selection._search import BaseSearchCV
from sklearn.model_selection._validation import (
    _fit_and_score,
    _insert_error_scores,
    _warn_or_raise_about_fit_failures,
)
from sklearn.utils import check_random_state, indexable
from sklearn.utils._param_validation import Interval
from sklearn.utils.parallel import Parallel, delayed

from asktell import limits
from asktell.client import connect
from asktell.domain.space import Pool, Space
from asktell.errors import InvalidArgument
from asktell.study import Study
from asktell.trial import Trial

type _SplitResult = dict[str, Any]
"""The scores, times and error of one fit, as scikit-learn's `_fit_and_score` returns them."""

_METADATA_PREFIX = "cv_results_"
_POLL_INTERVAL_SECONDS = 0.5


class SearchCV(BaseSearchCV):  # type: ignore[misc]
    """Bayesian optimization of an estimator's cross-validated score, in place of `RandomizedSearchCV`.

    `space` and `constraints` are those of `Client.study`. `budget` is the number of candidates. With a
    `target`, as in `asktell.connect`, the search is stored there, and a `fit` with the same settings and data
    resumes it. The other arguments and the fitted attributes are those of `RandomizedSearchCV`.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = BaseSearchCV._parameter_constraints | {
        "space": [Mapping, Pool],
        "budget": [Interval(Integral, 1, None, closed="left")],
        "constraints": [str, Sequence, None],
        "target": [str, os.PathLike, Sequence, None],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        estimator: Any,
        space: Space,
        *,
        budget: int = 30,
        cv: Any = None,
        scoring: Any = None,
        n_jobs: int | None = None,
        target: str | os.PathLike[str] | Sequence[str] | None = None,
        constraints: str | Sequence[str] | None = None,
        refit: Any = True,
        random_state: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        error_score: float | str = np.nan,
        return_train_score: bool = False,
    ) -> None:
        super().__init__(
            estimator,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            error_score=error_score,
            return_train_score=return_train_score,
        )
        self.space, self.budget, self.constraints = space, budget, constraints
        self.target, self.random_state = target, random_state

    # The inherited `fit` cannot take stored results, and raises if all fits of one candidate fail.
    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Run or resume the search. `params` are routed as by `RandomizedSearchCV.fit`."""
        self._validate_params()
        (scorer, metric), (X, y) = self._get_scorers(), indexable(X, y)
        routed_params = self._get_routed_params_for_fit(params)
        splitter = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        if not (splits := list(splitter.split(X, y, **routed_params.splitter.split))):
            raise InvalidArgument("cv: yields no split")
        fit_and_score = partial(
            delayed(_fit_and_score),
            X=X,
            y=y,
            scorer=scorer,
            fit_params=routed_params.estimator.fit,
            score_params=routed_params.scorer.score,
            return_train_score=self.return_train_score,
            return_times=True,
            error_score=self.error_score,
            verbose=self.verbose,
        )
        with self._open_study((X, y, splits, params)) as study:
            self._run_study(study, fit_and_score, splits)
            trials = [trial for trial in study.trials(["completed", "failed"]) if _has_split_results(trial)]
        results = [*_read_split_results(trial) for trial in trials]
        _warn_or_raise_about_fit_failures(results, self.error_score)
        _insert_error_scores(results, self.error_score)
        self.n_splits_, self.multimetric_ = len(splits), isinstance(results[0]["test_scores"], dict)
        self.scorer_, self.study_name_ = getattr(scorer, "_scorers", scorer), study.name
        self.cv_results_ = self._format_results([trial.params for trial in trials], len(splits), results)
        self._refit_best(self.refit if self.multimetric_ else metric, X, y, routed_params.estimator.fit)
        return self

    @contextmanager
    def _open_study(self, data: object) -> Iterator[Study]:
        """Open the study of this search on `data`. Without `target`, it is in a temporary database."""
        with ExitStack() as stack:
            if self.target is None:
                target: Any = Path(stack.enter_context(tempfile.TemporaryDirectory()), "search.db")
                name = "search"
            else:
                target, name = self.target, self._compute_study_name(data)
            client = stack.enter_context(connect(target))
            is_new = all(status.name != name for status in client.studies())
            seed = int(check_random_state(self.random_state).randint(2**31 - 1)) if is_new else None
            settings: dict[str, Any] = {"constraints": self.constraints, "seed": seed}
            study = client.study(name, self.space, maximize="mean_test_score", **settings)
            study.update(budget=int(self.budget))
            yield study

    def _compute_study_name(self, data: object) -> str:
        """Return a name that depends on all that determines the stored scores, so that none is misapplied."""
        ignored_names = (
            "budget",
            "n_jobs",
            "pre_dispatch",
            "target",
            "verbose",
            "cv",
        )  # `data` has the splits
        settings = {
            name: value for name, value in self.get_params(False).items() if name not in ignored_names
        }
        settings |= {"estimator": clone(self.estimator), "refit": isinstance(self.refit, str) and self.refit}
        try:
            digest = joblib.hash((settings, data), coerce_mmap=True)
        except pickle.PicklingError as error:
            raise InvalidArgument(
                f"target: a stored search needs an estimator and a scoring that can be pickled; {error}"
            ) from error
        return f"{type(self.estimator).__name__}-{digest[:16]}"

    def _run_study(self, study: Study, fit_and_score: Callable[..., Any], splits: list[Any]) -> None:
        """Evaluate candidates in batches that are just large enough to use all `n_jobs`."""
        batch_size = math.ceil(joblib.effective_n_jobs(self.n_jobs) / len(splits))
        while (response := study.take(batch_size)).trials or response.wait:
            if not response.trials:  # another process is evaluating the last candidates, or was killed
                time.sleep(_POLL_INTERVAL_SECONDS)
                continue
            with ExitStack() as leases:
                trials = [leases.enter_context(trial) for trial in response.trials]
                results = Parallel(self.n_jobs, pre_dispatch=self.pre_dispatch)(
                    fit_and_score(clone(self.estimator), parameters=trial.params, train=train, test=test)
                    for trial in trials
                    for train, test in splits
                )
                for trial, trial_results in zip(
                    trials, batched(results, len(splits), strict=True), strict=True
                ):
                    self._store_results(trial, trial_results)

    def _store_results(self, trial: Trial, results: Sequence[_SplitResult]) -> None:
        score = float(np.mean([self._get_objective_score(result["test_scores"]) for result in results]))
        chunks = map("".join, batched(json.dumps(results, default=float), limits.LABEL, strict=False))
        trial.annotate(metadata={f"{_METADATA_PREFIX}{index}": chunk for index, chunk in enumerate(chunks)})
        if error := next(filter(None, (result["fit_error"] for result in results)), None):
            trial.fail(error)
        elif math.isfinite(score):
            trial.tell(score)
        else:
            trial.fail(f"the mean test score was {score}")

    def _get_objective_score(self, scores: float | dict[str, float]) -> float:
        if not isinstance(scores, dict):
            return scores
        if not isinstance(self.refit, str) or self.refit not in scores:
            raise InvalidArgument(f"refit: must name the metric to maximize, one of {list(scores)}")
        return scores[self.refit]

    def _refit_best(self, metric: str, X: Any, y: Any, fit_params: Mapping[str, Any]) -> None:
        self.best_index_ = self._select_best_index(self.refit, metric, self.cv_results_)
        self.best_params_ = self.cv_results_["params"][self.best_index_]
        if not callable(self.refit):
            self.best_score_ = self.cv_results_[f"mean_test_{metric}"][self.best_index_]
        if self.refit:
            self.best_estimator_ = clone(self.estimator).set_params(**self.best_params_)
            start_time = time.perf_counter()
            self.best_estimator_.fit(X, *([] if y is None else [y]), **fit_params)
            self.refit_time_ = time.perf_counter() - start_time
            if hasattr(self.best_estimator_, "feature_names_in_"):
                self.feature_names_in_ = self.best_estimator_.feature_names_in_


def _has_split_results(trial: Trial) -> bool:
    return f"{_METADATA_PREFIX}0" in trial.metadata


def _read_split_results(trial: Trial) -> list[_SplitResult]:
    """Join the JSON chunks in the metadata. Chunks that an earlier attempt left after its end are ignored."""
    chunks = (trial.metadata.get(f"{_METADATA_PREFIX}{index}", "") for index in range(len(trial.metadata)))
    return list(json.JSONDecoder().raw_decode("".join(map(str, chunks)))[0])
