"""Partial and censored results, and extra metrics, in the dashboard."""

from asktell import Censored


def test_form_stores_a_bound_without_the_objective(http_client, empty_study):
    trial = empty_study.ask()
    assert http_client.load_form("/bench", empty_study)({"purity of trial 1": ">99,5"}).status_code == 303
    assert empty_study.trial(1).values == {"purity": Censored(lower=99.5)}
    http_client.load_form("/trial", empty_study, uid=trial.uid)({"yield of trial 1": "80"})
    assert empty_study.trial(1).values == {"purity": Censored(lower=99.5), "yield": 80}


def test_table_shows_bounds_and_extra_metrics(http_client, empty_study):
    empty_study.ask().tell({"yield": Censored(upper=1), "purity": 1, "conversion": 12.5})
    page = http_client.get_page("/trials", empty_study)
    assert all(text in page.text for text in ("&lt;1", "conversion", "12.5"))
