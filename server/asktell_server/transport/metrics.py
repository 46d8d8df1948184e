"""The server's Prometheus metrics. No label value contains user input."""

from collections.abc import Callable
from functools import cache

import prometheus_client as prometheus

_BUCKETS_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)


class Metrics:
    def __init__(self) -> None:
        registry = self._registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)

        def create_histogram(name: str, description: str, *labels: str) -> prometheus.Histogram:
            return prometheus.Histogram(
                name, description, labels, buckets=_BUCKETS_SECONDS, registry=registry
            )

        def create_counter(name: str, description: str, *labels: str) -> prometheus.Counter:
            return prometheus.Counter(name, description, labels, registry=registry)

        calls = create_counter("asktell_calls", "Calls by method and outcome.", "method", "outcome")
        latency = create_histogram("asktell_call_seconds", "Call latency.", "method")
        refits = create_histogram("asktell_refit_seconds", "Duration of a model refit after a tell.")
        suggestions = create_histogram("asktell_suggest_seconds", "Duration of a suggestion, with its fit.")
        fallbacks = create_counter("asktell_fallbacks", "Points suggested without a model after it failed.")
        lost_leases = create_counter("asktell_lost_leases", "Trials whose lease expired.")
        self._get_call_counter, self._get_latency_histogram = cache(calls.labels), cache(latency.labels)
        self._recorders_by_event: dict[str, Callable[[float], None]] = {
            "refit": refits.observe,
            "suggest": suggestions.observe,
            "fallback suggested": fallbacks.inc,
            "trial lost": lost_leases.inc,
        }

    def record_event(self, event: str, amount: float) -> None:
        if recorder := self._recorders_by_event.get(event):
            recorder(amount)

    def count_call(self, method: str, outcome: str) -> None:
        self._get_call_counter(method, outcome).inc()

    def record_latency(self, method: str, seconds: float) -> None:
        self._get_latency_histogram(method).observe(seconds)

    def render_text(self) -> bytes:
        """Return all metrics in the Prometheus text exposition format."""
        return prometheus.generate_latest(self._registry)
