"""`Study`: the SDK's handle to one study."""

import atexit
import dataclasses
import inspect
import logging
import sys
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from os import PathLike
from typing import IO, Any, NamedTuple, Unpack
lazy from concurrent.futures import Executor

from asktell import limits
from asktell.domain import validation
from asktell.domain.definition import Definition, StudySettings, validate_settings
from asktell.domain.records import STATES
from asktell.errors import (
    BrokenWorker,
    Conflict,
    Error,
    InvalidArgument,
    NotFound,
    StudyFinished,
    Unavailable,
)
from asktell.model_queries import ModelQueryMixin
from asktell.related import resolve_related
from asktell.serialization import pb
from asktell.serialization.definitions import read_settings, write_settings
from asktell.serialization.scalars import get_optional_field, write_user_params
from asktell.serialization.trials import OutcomeValues, read_time, write_result
from asktell.status import Status
from asktell.transport import spool
from asktell.transport.connection import Connection
from asktell.trial import AskResult, BestTrial, Point, Trial, parse_trial_id
lazy from asktell.plots import Plots
lazy from asktell.tables.exporter import build_frame, export_table
lazy from asktell.tables.importer import ImportOptions, ImportSummary, import_table
lazy from asktell.worker.coroutines import optimize_async
lazy from asktell.worker.function_evaluator import FunctionEvaluator, Objective
lazy from asktell.worker.loop import Worker

log = logging.getLogger("asktell")

_MAX_SKIP_COUNT = 2  # after this many skips of one point, a loop leaves it to other workers
_MAX_SKIPPED_POINT_COUNT = 25  # consecutive skipped points, still queued, before `BrokenWorker` is raised
_IDLE_WARNING_ASK_COUNT = 20  # about five seconds
_ABANDON_TIMEOUT_SECONDS = 5.0


class _Assignment(NamedTuple):
    trial_uid: str
    handout: int
    """The assignment's sequence number, as in `Trial.handout`."""
    params: Point


@dataclasses.dataclass(repr=False)
class Study(ModelQueryMixin):
    connection: Connection = dataclasses.field(compare=False)
    name: str
    uid: str
    objective_names: tuple[str, ...] = dataclasses.field(compare=False)
    _base_version: int = dataclasses.field(compare=False)  # the precondition of the next `update`
    is_order_ambiguous: bool = dataclasses.field(default=False, compare=False)
    """Whether `client.study` got the objectives in another order than `objective_names`."""
    # Keyed by trial number and by uid, so that `tell` addresses the assignment that this object received.
    _assignments: dict[int | str, _Assignment] = dataclasses.field(default_factory=dict, compare=False)
    _rejected_results: dict[str, tuple[pb.TellRequest, Error, Point | None]] = dataclasses.field(
        default_factory=dict, compare=False
    )

    @classmethod
    def from_message(cls, connection: Connection, message: pb.Study) -> Study:
        return cls(connection, message.name, message.uid, tuple(message.objectives), message.version)

    def ask(self, fixed: Point | None = None, *, lease: float | None = None) -> Trial:
        """Return one trial. It expires after `lease` seconds, or never if `lease` is None."""
        return self.ask_batch(1, fixed, lease=lease)[0]

    def ask_batch(
        self,
        n: int,
        fixed: Point | None = None,
        *,
        lease: float | None = None,
        shared: str | Collection[str] = (),
        replicate_count: int = 1,
        plate_size: int | None = None,
        rounded: bool | None = None,
    ) -> list[Trial]:
        """Return a batch of `n` jointly informative trials, or fewer if fewer remain.

        The parameters in `shared` take one value across the batch, and each point is in `replicate_count`
        trials. `plate_size` gives each trial a `well`. `rounded`, the default on a plate, rounds continuous
        values to digits that an operator can set.
        """
        if plate_size is not None:
            plate_size = validation.validate_int(plate_size, "plate_size", 1, limits.BATCH)
        ask_result = self._request_trials(
            n,
            fixed,
            lease=None if lease is None else validation.validate_lease(lease, "lease"),
            shared=validation.validate_strings(shared, "shared", limits.PARAMETERS),
            replicate_count=validation.validate_int(replicate_count, "replicate_count", 1, limits.BATCH),
            plate_size=plate_size,
            rounded=plate_size is not None
            if rounded is None
            else validation.validate_bool(rounded, "rounded"),
        )
        if ask_result.trials:
            return ask_result.trials
        if ask_result.finished:
            raise StudyFinished(f"the study {self.name!r} is finished: {ask_result.finished}")
        raise Conflict(f"the study {self.name!r} is paused; resume it first")

    def take(self, n: int = 1, fixed: Point | None = None, skip: Collection[str] = ()) -> AskResult:
        """Return up to `n` leased trials for a custom loop. `with trial:` renews a trial's lease."""
        return self._request_trials(n, fixed, leased=True, skip=skip)

    def _request_trials(self, n: int, fixed: Point | None, **fields: Any) -> AskResult:
        endpoint = self.connection.endpoint
        count = validation.validate_int(n, "n", 1, limits.BATCH)
        request = self.build_request(
            pb.AskRequest, count=count, worker=endpoint.worker, session=endpoint.session, **fields
        )
        if fixed is not None:
            write_user_params(request.fixed, fixed, "fixed")
        self.connection.flush_spool()
        try:
            response = self.connection.call("Ask", request)
            trials = [Trial(self, message) for message in response.trials]
            for trial in trials:
                assignment = _Assignment(trial.uid, trial.handout, dict(trial.params))
                self._assignments[trial.id] = self._assignments[trial.uid] = assignment
            return AskResult(trials, response.finished, response.wait)
        except Error:
            raise
        except BaseException:  # an interrupt does not stop the service, which may still commit the ask
            self._abandon_ask(request)
            raise

    def _abandon_ask(self, request: pb.AskRequest) -> None:
        try:
            self.connection.call("AbandonAsk", request, _ABANDON_TIMEOUT_SECONDS)
        except Error as error:
            log.warning("asktell: the interrupted ask may have left trials running: %s", error)

    def iter(self, wait: bool = True, fixed: Point | None = None) -> Iterator[Trial]:
        """Yield trials until the study is finished. A trial whose iteration has no result is released.

        With `wait`, block while the study is paused or a leased trial could still be requeued.
        """
        skip_counts: Counter[str] = Counter()
        idle_ask_count = consecutive_skip_count = 0
        while True:
            ask_result = self.take(
                1, fixed, [key for key, count in skip_counts.items() if count >= _MAX_SKIP_COUNT]
            )
            if not ask_result.trials and not (wait and ask_result.wait):
                return
            for trial in ask_result.trials:
                with trial:
                    yield trial
                if trial.state == "queued":
                    skip_counts[trial.key] += 1
                consecutive_skip_count = consecutive_skip_count + 1 if trial.state == "queued" else 0
            if (
                consecutive_skip_count >= _MAX_SKIP_COUNT * _MAX_SKIPPED_POINT_COUNT
                and self.status().counts["queued"] >= _MAX_SKIPPED_POINT_COUNT
            ):
                raise BrokenWorker(
                    f"this loop continued {consecutive_skip_count} consecutive times without a result, and "
                    "would never end. Call trial.tell(value) in it, or trial.fail(reason) for a point that "
                    "cannot be evaluated. To collect trials and tell them later, use study.ask_batch(n)"
                )
            idle_ask_count = 0 if ask_result.trials else idle_ask_count + 1
            if idle_ask_count == _IDLE_WARNING_ASK_COUNT:
                cause = (
                    "other workers' trials could still be requeued" if ask_result.finished else "it is paused"
                )
                log.warning("asktell: waiting on the study %r, since %s", self.name, cause)
            if idle_ask_count:
                time.sleep(min(0.002 * idle_ask_count**2 + 0.02, 1.0))

    def __iter__(self) -> Iterator[Trial]:
        return self.iter()

    def optimize(
        self,
        f: Callable[..., Any],
        workers: int = 1,
        executor: Executor | None = None,
        *,
        fixed: Point | None = None,
        trials: int | None = None,
        trust: bool = False,
        progress: bool = True,
        callbacks: Iterable[Callable[[Trial], object]] = (),
        timeout: float | None = None,
    ) -> Status:
        """Evaluate and tell `f(**params)` until the study is finished or `trials` trials have run.

        If `f` has an argument `trial` and no parameter has that name, it gets the trial. Each of `callbacks`
        gets each finished trial. No trial starts after `timeout` seconds.

        `workers` evaluations run concurrently, in threads or on `executor`. An evaluation that raises is
        retried twice, then marked as failed. If all evaluations fail and `trust` is false, raise
        `BrokenWorker` and store nothing.
        """
        if inspect.iscoroutinefunction(f):
            raise InvalidArgument("f: is a coroutine function; use `await study.optimize_async(f)`")
        options: dict[str, Any] = {"fixed": fixed, "trials": trials, "trust": trust, "progress": progress}
        evaluator = FunctionEvaluator(Objective.from_function(f, self), executor, workers)
        options["inline"] = workers == 1 and executor is None
        Worker(self, evaluator, workers, callbacks=callbacks, timeout=timeout, **options).run()
        return self.status()

    async def optimize_async(
        self,
        f: Callable[..., Any],
        workers: int = 1,
        *,
        fixed: Point | None = None,
        trials: int | None = None,
        trust: bool = False,
        progress: bool = True,
        callbacks: Iterable[Callable[[Trial], object]] = (),
        timeout: float | None = None,
    ) -> Status:
        """Like `optimize`, but run `f` and `callbacks` on the event loop, and await what they return.

        Cancellation cancels the running evaluations and releases their trials.
        """
        options: dict[str, Any] = {"fixed": fixed, "trials": trials, "trust": trust, "progress": progress}
        return await optimize_async(self, f, workers, callbacks, timeout=timeout, **options)

    def tell(
        self,
        id: int | str,
        value: OutcomeValues,
        noise: OutcomeValues | None = None,
        gradient: Mapping[str, float] | None = None,
        *,
        params: Point | None = None,
    ) -> Trial:
        """Store the result of the trial whose number or uid is `id`. See `Trial.tell`."""
        request = self.build_request(pb.TellRequest, **parse_trial_id(id))
        if assignment := self._assignments.get(request.trial or request.trial_uid):
            request.trial_uid, request.handout = assignment.trial_uid, assignment.handout
        write_result(request, self, value, noise, gradient, params)
        return Trial(self, self.end_trial("Tell", request, assignment.params if assignment else None))

    def add(
        self,
        params: Point,
        value: OutcomeValues,
        noise: OutcomeValues | None = None,
        gradient: Mapping[str, float] | None = None,
    ) -> Trial:
        """Store a result that was obtained outside the study. It does not count toward the budget."""
        request = self.build_request(pb.AddResultsRequest)
        write_result(
            request.results.add(), self, value, noise, gradient, validation.validate_mapping(params, "params")
        )
        trial_id = self.connection.send_result("AddResults", request).ids[0]
        try:
            return self.trial(trial_id)
        except Unavailable as error:
            raise Unavailable(
                f"{error}. The result is stored as trial {trial_id}; do not send it again"
            ) from None

    def add_many(self, pairs: Iterable[tuple[Point, OutcomeValues]]) -> list[int]:
        """Store the `(params, value)` pairs atomically, and return the ids of the new trials."""
        request = self.build_request(pb.AddResultsRequest)
        for index, (params, value) in enumerate(validation.validate_pairs(pairs, "pairs", limits.ADDED)):
            try:
                write_result(request.results.add(), self, value, params=params)
            except InvalidArgument as error:
                raise InvalidArgument(f"results[{index}]: {error}") from None
        return list(self.connection.send_result("AddResults", request).ids)

    def import_table(self, table: Any, **options: Unpack[ImportOptions]) -> ImportSummary:
        """Store the new results from a CSV, TSV, xlsx or JSON Lines file or a pandas data frame."""
        return import_table(self, table, **options)

    def export_table(
        self,
        to: str | PathLike[str] | IO[bytes],
        state: str | Collection[str] = (),
        format: str | None = None,
    ) -> None:
        """Write the trials as "csv", "tsv", "xlsx" or "jsonl". `format` defaults to the suffix of `to`."""
        export_table(self, to, self.trials(state), format)

    def to_frame(self, state: str | Collection[str] = ()) -> Any:
        """Return the trials as a pandas data frame."""
        return build_frame(self, self.trials(state))

    def enqueue(self, params: Point) -> Trial:
        """Queue `params` to be assigned before any new suggestion."""
        request = self.build_request(pb.EnqueueRequest)
        write_user_params(request.params, params, "params")
        return Trial(self, self.connection.call("Enqueue", request))

    def trial(self, id: int | str) -> Trial:
        """Return the trial whose number or uid is `id`."""
        return Trial(
            self, self.connection.call("GetTrial", self.build_request(pb.TrialRequest, **parse_trial_id(id)))
        )

    def trials(self, state: str | Collection[str] = (), since: int = 0) -> list[Trial]:
        """Return the trials in order of creation, filtered by `state` and by `since`, a `Status.change`."""
        states = [state] if isinstance(state, str) else state
        for name in states:
            validation.validate_member(name, STATES, "state", "state")
        request = self.build_request(pb.ListTrialsRequest, states=states, since=since, limit=limits.PAGE)
        return [
            Trial(self, trial) for page in self._iter_pages("ListTrials", request) for trial in page.trials
        ]

    def curves(self, ids: Collection[int] = (), outcome: str = "") -> dict[int, list[tuple[float, float]]]:
        """Return the reported `(step, value)` pairs of the trials in `ids`, by default of all trials.

        `outcome` defaults to the first objective.
        """
        request = self.build_request(pb.ListCurvesRequest, trials=ids, outcome=outcome)
        pages = self._iter_pages("ListCurves", request)
        return {
            curve.trial: list(zip(curve.steps, curve.values, strict=True))
            for page in pages
            for curve in page.curves
        }

    def _iter_pages(self, method: str, request: Any) -> Iterator[Any]:
        while True:
            page = self.connection.call(method, request)
            yield page
            if not page.next:
                return
            request.after = page.next

    def best(self) -> BestTrial:
        """Return the best feasible trial observed. Raise `NotFound` if there is none."""
        self.connection.spool.warn_if_nonempty(self.uid)
        return BestTrial(self, self.connection.call("Best", self.build_request(pb.StudyRequest)))

    def pareto(self) -> list[Trial]:
        """Return the feasible nondominated trials."""
        self.connection.spool.warn_if_nonempty(self.uid)
        return [
            Trial(self, trial)
            for trial in self.connection.call("Pareto", self.build_request(pb.StudyRequest)).trials
        ]

    @property
    def definition(self) -> Definition:
        """The current definition, fetched on each access. The next `update` is based on this version."""
        message = self.connection.call("GetDefinition", self.build_request(pb.StudyRequest))
        self._base_version = message.version
        return Definition.create(**read_settings(message))

    def read_definition(self) -> Definition:
        """Return the current definition without changing the version that the next `update` is based on."""
        return dataclasses.replace(self).definition

    @property
    def plot(self) -> Plots:
        """Figures for notebooks, such as `study.plot.slices()`."""
        try:
            return Plots(self)
        except ModuleNotFoundError as error:
            raise InvalidArgument(f"plot: {error}; install the client with its extra `plots`") from None

    def status(self) -> Status:
        return self.read_status(self.connection.call("GetStudy", self.build_request(pb.StudyRequest)))

    def update(self, **settings: Unpack[StudySettings]) -> None:
        """Change the study's settings. A value of None resets a setting to its default.

        Raises `Conflict` if the definition has changed since this object was opened, updated it or read it.
        """
        if settings.get("related"):
            settings["related"] = resolve_related(self.read_definition().settings | dict(settings))
        cleared_names = [
            name
            for name, value in settings.items()
            if value is None or (isinstance(value, list | tuple | dict) and not value)
        ]
        request = self.build_request(
            pb.UpdateStudyRequest,
            definition=build_definition_message(settings),
            clear=cleared_names,
            if_version=self._base_version,
        )
        version = self.connection.call("UpdateStudy", request).version
        # A stale update with no effect succeeds, but this object has not read the intervening versions.
        if version <= self._base_version + 1:
            self._base_version = version

    def pause(self) -> None:
        """Stop assigning trials until `resume`. Loops block, and results are still accepted."""
        self.connection.call("UpdateStudy", self.build_request(pb.UpdateStudyRequest, paused=True))

    def resume(self) -> None:
        self.connection.call("UpdateStudy", self.build_request(pb.UpdateStudyRequest, paused=False))

    def build_request(self, message_type: type[Any], **fields: Any) -> Any:
        """Return a `message_type` message with `fields` and this study's name and uid."""
        return message_type(study=self.name, study_uid=self.uid, **fields)

    def end_trial(self, method: str, request: Any, params: Point | None = None) -> pb.Trial:
        """Send an RPC that ends this worker's assignment of a trial. `params` is spooled with a result."""
        try:
            trial: pb.Trial = (
                self.connection.send_result(method, request, params)
                if method in spool.SPOOLED_METHODS
                else self.connection.call(method, request)
            )
        except (InvalidArgument, Conflict, NotFound) as error:
            # After `NotFound`, `send_result` has already spooled the request.
            if method == "Tell" and request.handout and not isinstance(error, NotFound):
                self._rejected_results[request.trial_uid] = request, error, params
                atexit.register(self._spool_if_uncaught, request.trial_uid, error)
            raise  # the call had no effect, so the lease is still renewed
        except BaseException:
            # This prevents the release in `Trial.__exit__`, which would undo the spooled result.
            self.connection.heartbeat.remove_lease(request.trial_uid)
            raise
        self.connection.heartbeat.remove_lease(request.trial_uid)
        self._rejected_results.pop(request.trial_uid, None)
        if method == "Withdraw" and (assignment := self._assignments.get(trial.id)):
            # A later `tell` by id is a new result, not a delayed result of this assignment.
            self._assignments[trial.id] = self._assignments[trial.uid] = assignment._replace(handout=0)
        elif self.connection.endpoint.worker and request.trial in self._assignments:
            with suppress(Error):  # the call itself has succeeded
                self._rename_duplicate_worker(request.trial, trial)
        return trial

    def spool_rejected_result(self, trial_uid: str) -> None:
        """Spool the rejected result of `trial_uid`, so that an invalid name or a conflict cannot lose it."""
        if rejected_result := self._rejected_results.pop(trial_uid, None):
            with suppress(OSError):
                self.connection.spool.write_entry("Tell", *rejected_result)

    def _spool_if_uncaught(self, trial_uid: str, error: Error) -> None:
        """At exit, spool the rejected result of `trial_uid` if `error` terminated the process."""
        if getattr(sys, "last_exc", None) is error:
            self.spool_rejected_result(trial_uid)

    def _rename_duplicate_worker(self, trial_id: int, trial: pb.Trial) -> None:
        """Rename this worker if a newer process with the same name has taken over `trial_id`.

        Otherwise the two processes would take over each other's trials indefinitely.
        """
        endpoint, (uid, handout, _) = self.connection.endpoint, self._assignments[trial_id]
        if trial.uid != uid:  # the result was stored as a replicate
            trial = self.connection.call("GetTrial", self.build_request(pb.TrialRequest, trial_uid=uid), 0)
        if trial.worker == endpoint.worker and trial.handout > handout > 0:
            new_name = f"{endpoint.worker[: limits.NAME - 5]}~{endpoint.session[:4]}"
            self.connection.endpoint = dataclasses.replace(endpoint, worker=new_name)
            log.warning(
                "asktell: another process is also the worker %r and took trial %d, so this one goes on as "
                "%r. Give each process its own name",
                endpoint.worker,
                trial_id,
                new_name,
            )

    def read_status(self, message: pb.Study) -> Status:
        return Status(
            name=message.name,
            objectives=tuple(message.objectives),
            counts={state: message.counts[state] for state in STATES},
            spent=message.spent,
            budget=get_optional_field(message, "budget"),
            spent_cost=get_optional_field(message, "spent_cost"),
            cost_budget=get_optional_field(message, "cost_budget"),
            paused=message.paused,
            finished=message.finished,
            best=Trial(self, message.best) if message.HasField("best") else None,
            live_workers=message.live_workers,
            version=message.version,
            change=message.change,
            created=read_time(message.created),
            changed=read_time(message.changed),
            now=read_time(message.now),
            spooled_count=self.connection.spool.count_results(message.uid),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        state = self.objective_names, self._base_version, self.is_order_ambiguous
        return Study, (self.connection, self.name, self.uid, *state)

    def __hash__(self) -> int:
        return hash(self.uid)

    def __repr__(self) -> str:
        try:
            return repr(
                self.read_status(self.connection.call("GetStudy", self.build_request(pb.StudyRequest), 0))
            )
        except Error as error:
            return f"Study {self.name!r}: {error}"


def build_definition_message(settings: Mapping[str, Any]) -> pb.Definition:
    settings = {**settings, "related": resolve_related(settings)}
    return write_settings(validate_settings(settings))
