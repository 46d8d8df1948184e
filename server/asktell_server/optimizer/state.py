"""What one ask saves for the next: the warm starts of the surrogates."""

import json
import zlib
from dataclasses import dataclass

from asktell.domain.definition import Definition
from asktell_server.gp.fit import WarmStart

_FORMAT_VERSION = 2


@dataclass(frozen=True)
class OptimizerState:
    """A saved state holds the start and the end of each fit of the last ask.

    Until another trial finishes, the next ask uses the same starts, and so can reuse the cached fits.
    """

    fingerprint: int
    """Of the parts of the definition that the hyperparameters depend on."""
    finished_count: int
    warm_starts: dict[str, WarmStart]
    """By the name of the surrogate."""
    has_new_results: bool

    @classmethod
    def load(cls, saved: bytes, fingerprint: int, finished_count: int) -> OptimizerState:
        """There are no warm starts if `saved` is unreadable or belongs to another definition."""
        try:
            fields = json.loads(saved)
            has_new_results = fields["finished_count"] != finished_count
            if fields["fingerprint"] == fingerprint:
                starts = dict(fields["ends" if has_new_results else "starts"])
                return cls(fingerprint, finished_count, starts, has_new_results)
        except ValueError, TypeError, LookupError:
            pass
        return cls(fingerprint, finished_count, {}, has_new_results=True)

    def save(self, ends: dict[str, WarmStart]) -> bytes:
        fields = {"fingerprint": self.fingerprint, "finished_count": self.finished_count}
        starts = {"starts": self.warm_starts, "ends": self.warm_starts | ends}
        return json.dumps(fields | starts, separators=(",", ":"), sort_keys=True).encode()


def compute_fingerprint(definition: Definition) -> int:
    return zlib.crc32(
        ascii((_FORMAT_VERSION, definition.space, definition.objectives, definition.model)).encode()
    )
