import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import make_classification, make_regression
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import asktell
from asktell.sklearn import SearchCV

X, Y = make_regression(40, 5, noise=20, random_state=0)
SPACE = {"alpha": asktell.Float(1e-2, 1e2, log=True)}


class CountingRidge(Ridge):
    """Raises `KeyboardInterrupt` in the fit whose number is `interrupted_fit_number`."""

    fit_count, interrupted_fit_number = 0, None

    def fit(self, X, y):
        CountingRidge.fit_count += 1
        if CountingRidge.fit_count == CountingRidge.interrupted_fit_number:
            raise KeyboardInterrupt
        return super().fit(X, y)


@pytest.mark.filterwarnings("ignore")
def test_search_passes_estimator_checks(tmp_path):
    with asktell.connect(target := tmp_path / "searches.db"):  # one database is faster than one for each fit
        search = SearchCV(RidgeClassifier(), SPACE, budget=1, cv=2, error_score="raise", target=target)
        results = check_estimator(search, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


def test_results_equal_grid_search_on_same_candidates():
    options = {
        "cv": GroupKFold(3),
        "scoring": ["r2", "neg_mean_absolute_error"],
        "refit": "r2",
        "return_train_score": True,
    }
    params = {"groups": np.arange(40) % 5, "sample_weight": np.linspace(1, 3, 40)}
    search = SearchCV(Ridge(), SPACE, budget=5, random_state=0, **options).fit(X, Y, **params)
    grid = {"alpha": [candidate["alpha"] for candidate in search.cv_results_["params"]]}
    expected = GridSearchCV(Ridge(), grid, **options).fit(X, Y, **params)
    assert list(search.cv_results_) == list(expected.cv_results_)
    for name in expected.cv_results_:
        assert name.endswith("_time") or list(search.cv_results_[name]) == list(expected.cv_results_[name])
    for name in ("best_params_", "best_score_", "best_index_", "n_splits_", "multimetric_", "n_features_in_"):
        assert getattr(search, name) == getattr(expected, name)
    assert (search.predict(X) == expected.predict(X)).all()
    assert search.score(X, Y) == expected.score(X, Y)


def test_search_in_pipeline_is_stored_separately_for_each_outer_split(tmp_path):
    x, y = make_classification(60, 5, random_state=0)
    search = SearchCV(RidgeClassifier(), SPACE, budget=3, cv=2, random_state=0)
    scores = cross_val_score(make_pipeline(StandardScaler(), search), x, y, cv=3)
    search.set_params(target=tmp_path / "searches.db")
    assert (cross_val_score(make_pipeline(StandardScaler(), search), x, y, cv=3) == scores).all()
    assert scores.mean() > 0.7
    with asktell.connect(search.target) as client:
        assert [status.counts["completed"] for status in client.studies()] == [3] * 3


def test_interrupted_search_resumes_without_repeating_fits(tmp_path, monkeypatch):
    monkeypatch.setattr(CountingRidge, "fit_count", 0)
    monkeypatch.setattr(CountingRidge, "interrupted_fit_number", 3 * 20 + 1)
    search = SearchCV(CountingRidge(), SPACE, budget=4, cv=KFold(20), refit=False, random_state=0)
    with pytest.raises(KeyboardInterrupt):
        search.set_params(target=tmp_path / "searches.db").fit(X, Y)
    resumed_scores = clone(search).fit(X, Y).cv_results_["split19_test_score"]
    assert CountingRidge.fit_count == 4 * 20 + 1
    assert len(search.set_params(budget=5).fit(X, Y).cv_results_["params"]) == 5
    assert len(search.fit(X, Y).cv_results_["params"]) == 5
    assert CountingRidge.fit_count == 5 * 20 + 1
    expected_scores = search.set_params(target=None, budget=4).fit(X, Y).cv_results_["split19_test_score"]
    assert list(resumed_scores) == list(expected_scores)


def test_failed_candidates_get_error_score():
    space = {"solver": asktell.Choice(["svd", "unknown", "lsqr"])}
    with pytest.warns(FitFailedWarning, match="2 fits failed"), pytest.warns(UserWarning, match="non-finite"):
        results = SearchCV(Ridge(), space, cv=2).fit(X, Y).cv_results_
    assert list(results["param_solver"][np.isnan(results["mean_test_score"])]) == ["unknown"]
    with pytest.raises(ValueError, match="All the 2 fits failed"):
        SearchCV(Ridge(solver="unknown"), SPACE, cv=2, budget=1).fit(X, Y)


def test_several_metrics_need_an_objective():
    with pytest.raises(asktell.InvalidArgument, match="refit: must name the metric"):
        SearchCV(Ridge(), SPACE, scoring=["r2", "neg_max_error"], refit=False).fit(X, Y)
