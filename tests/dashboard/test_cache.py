import re
from types import SimpleNamespace

from asktell_server.dashboard.cache import MIN_REFRESH_INTERVAL_SECONDS, SnapshotCache


def test_stale_snapshot_is_replaced_after_refresh_interval(empty_study, monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr("asktell_server.dashboard.cache.time", clock)
    cache, computed_counts = SnapshotCache(), []

    def count_trials(kind, allow_stale=True):
        def compute_count(snapshot):
            computed_counts.append(len(snapshot.trials))
            return len(snapshot.trials)

        return cache.get_snapshot(empty_study, empty_study.status(), kind, allow_stale).memoize(
            empty_study, "count", compute_count
        )

    assert (count_trials("trials"), count_trials("model")) == (0, 0)
    empty_study.ask()
    assert (count_trials("trials"), count_trials("model")) == (0, 0)
    clock.now = MIN_REFRESH_INTERVAL_SECONDS["trials"]
    assert (count_trials("trials"), count_trials("model")) == (1, 0)
    assert count_trials("model", allow_stale=False) == 1
    clock.now = 1e6
    assert (count_trials("trials"), count_trials("model", allow_stale=False)) == (1, 1)
    assert computed_counts == [0, 0, 1, 1]


def test_static_files_are_served_and_revalidated(http_client_factory):
    http_client = http_client_factory(None)
    urls = set(re.findall(r'"(static/[^"]*)"', http_client.get("/login").text))
    assert {url.partition("?")[0] for url in urls} >= {"static/plotly.min.js", "static/style.css"}
    for url in urls:
        etag = http_client.get(url).raise_for_status().headers["etag"]
        assert http_client.get(url, headers={"If-None-Match": etag}).status_code == 304
    assert http_client.get("/static/missing.js").status_code == 404
