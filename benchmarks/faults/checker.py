"""Compare the workers' event log with the database."""

from collections import Counter
from itertools import pairwise


def count_violations(events, study):
    """Return the count of each kind of violation."""
    trials, status = study.trials(), study.status()
    obtained = {event["value"]: event for event in events if event["event"] == "obtained"}
    durable_values = {event["value"] for event in events if event["event"] in ("acknowledged", "spooled")}
    histories = [(trial, _read_history(trial)) for trial in trials]
    stored = Counter(value for _, history in histories for value in history)
    # A point counts once towards the budget, however often it was lost or told late. A withdrawn point
    # does not count, although a replicate of it may remain.
    points = {
        trial.key: tuple(trial.params.values())
        for trial in trials
        if trial.source != "added" and trial.state in ("completed", "failed")
    }
    withdrawn_keys = {trial.key for trial, history in histories if history and trial.state == "cancelled"}
    is_on_budget = len(points.keys() - withdrawn_keys) <= status.budget == status.spent <= len(points)
    return {
        "lost": len(durable_values - stored.keys()),
        "doubled": stored.total() - len(stored),
        "wrong": sum(not _matches_event_log(trial, history, obtained) for trial, history in histories),
        "rejected": sum(event["event"] == "rejected" for event in events),
        "unfinished": status.counts["running"] + status.counts["queued"],
        "off budget": int(not is_on_budget),
        "repeated points": len(points) - len(set(points.values())),
    }


def _read_history(trial):
    """Return the values of the operations stored for `trial`. A withdrawal has its value as its reason."""
    return [
        next(iter(revision.values.values())) if revision.values else float(revision.reason)
        for revision in (trial.revisions() if trial.revision else [])
        if revision.values or revision.reason.replace(".", "").isdigit()  # any other reason is a failure's
    ]


def _matches_event_log(trial, history, obtained):
    """Return whether each operation has the right trial and predecessor, and the last one is in effect."""
    for previous_value, value in pairwise([None, *history]):
        event = obtained.get(value)
        if not event or event["params"] != trial.params or event["key"] not in (None, trial.key):
            return False
        if event.get("replaces") != previous_value:
            return False
    if not history:
        return trial.state != "completed"
    is_withdrawn = obtained[history[-1]]["kind"] == "withdrawal"
    return (trial.state, trial.value) == (("cancelled", None) if is_withdrawn else ("completed", history[-1]))
