"""Queues the concurrent asks of each study, and processes them in arrival order as one batch."""

import threading
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from queue import SimpleQueue

from asktell import limits
from asktell.errors import Unavailable
from asktell.serialization import pb

type AskOutcome = pb.AskResponse | Exception
type BatchProcessor = Callable[[list[PendingAsk]], None]


@dataclass(eq=False)
class PendingAsk:
    request: pb.AskRequest
    outcome: AskOutcome | None = None
    wakeups: SimpleQueue[None] = field(default_factory=SimpleQueue)  # a tenth of the cost of an `Event`

    @property
    def trial_count(self) -> int:
        return self.request.count if self.request.HasField("count") else 1


class AskBatcher:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._queues: dict[Hashable, deque[PendingAsk]] = {}
        self._pending_count = 0

    def submit_ask(self, ask: PendingAsk, process_batch: BatchProcessor) -> pb.AskResponse:
        """Block until `ask` has an outcome, then return or raise it.

        The thread at the head of the study's queue calls `process_batch`, which sets each ask's `outcome`.
        """
        study_key = ask.request.study, ask.request.study_uid
        try:
            if not self._enqueue_ask(study_key, ask):
                ask.wakeups.get()
            if ask.outcome is None:
                self._run_next_batch(study_key, process_batch)
        finally:
            self._dequeue_ask(study_key, ask)
        if isinstance(ask.outcome, pb.AskResponse):
            return ask.outcome
        assert ask.outcome is not None
        raise ask.outcome

    def _enqueue_ask(self, study_key: Hashable, ask: PendingAsk) -> bool:
        """Append `ask` to the study's queue, and return whether it is at the head."""
        with self._lock:
            # The server has more than MAX_PENDING_ASKS threads, so asks cannot starve tells and heartbeats.
            if self._pending_count >= limits.WAITING_ASKS:
                raise Unavailable(f"the server is busy: {limits.WAITING_ASKS:,} asks are waiting")
            self._pending_count += 1
            queue = self._queues.setdefault(study_key, deque())
            queue.append(ask)
            return len(queue) == 1

    def _run_next_batch(self, study_key: Hashable, process_batch: BatchProcessor) -> None:
        batch: list[PendingAsk] = []
        request_ids, trial_count = set(), 0
        with self._lock:
            for ask in self._queues[study_key]:
                trial_count += ask.trial_count
                # A retry must see the commit of the original request, so the two are never in one batch.
                if trial_count > limits.BATCH or ask.request.request_id in request_ids:
                    break
                request_ids.add(ask.request.request_id or None)
                batch.append(ask)
        try:
            process_batch(batch)
        except Exception as error:
            for ask in batch:
                ask.outcome = error
        for ask in reversed(batch):
            self._dequeue_ask(study_key, ask)

    def _dequeue_ask(self, study_key: Hashable, ask: PendingAsk) -> None:
        with self._lock:
            if ask not in (queue := self._queues.get(study_key, deque())):
                return
            queue.remove(ask)
            self._pending_count -= 1
            ask.wakeups.put(None)
            if not queue:
                del self._queues[study_key]
            else:
                queue[0].wakeups.put(None)  # harmless if the head is already running a batch
