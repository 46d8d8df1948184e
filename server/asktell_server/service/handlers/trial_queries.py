"""The RPCs that read trials."""

import math

from asktell import limits
from asktell.domain import validation
from asktell.domain.records import STATES
from asktell.domain.space import contains_point
from asktell.errors import InvalidArgument, NotFound
from asktell.serialization import pb
from asktell.serialization.scalars import write_params
from asktell.serialization.trials import write_outcomes
from asktell_server.service.context import ServiceContext
from asktell_server.service.messages import build_trial_message
from asktell_server.service.transaction import load_trial
from asktell_server.store import trials
from asktell_server.store.rows import ResultRow

_MAX_PAGE_BYTES = 3 * 2**20  # below the 4 MiB that gRPC clients accept by default
_DEFAULT_PAGE_SIZE = 1_000


def get_trial(context: ServiceContext, request: pb.TrialRequest) -> pb.Trial:
    with context.read_study(request) as (db, study):
        return build_trial_message(
            load_trial(db, study, request), context.definitions.get_definition(db, study)
        )


def list_trials(context: ServiceContext, request: pb.ListTrialsRequest) -> pb.TrialPage:
    limit = validation.validate_int(request.limit or _DEFAULT_PAGE_SIZE, "limit", 1, limits.PAGE)
    for state in request.states:
        validation.validate_member(state, STATES, "states", "state")
    page, page_bytes = pb.TrialPage(), 0
    with context.read_study(request) as (db, study):
        definition = context.definitions.get_definition(db, study)
        after, since = min(request.after, study.trial_count), min(request.since, study.change_number)
        for trial in trials.list_trials(db, study, after, set(request.states), since):
            if len(page.trials) == limit or page_bytes > _MAX_PAGE_BYTES:
                page.next = page.trials[-1].id
                break
            page_bytes += build_trial_message(trial, definition, page.trials.add).ByteSize()
    return page


def list_revisions(context: ServiceContext, request: pb.TrialRequest) -> pb.ListRevisionsResponse:
    response = pb.ListRevisionsResponse()
    with context.read_study(request) as (db, study):
        trial = load_trial(db, study, request)
        results = trials.list_revisions(db, study, trial.number)
        for result in results:
            state = result.state or (trial.state if result is results[-1] else _infer_state(result))
            revision = response.revisions.add(reason=result.reason, time=result.created_at, state=state)
            write_outcomes(revision, result.outcomes)
            write_params(revision.params, result.params or trial.asked_params)
    return response


def _infer_state(result: ResultRow) -> str:
    """Return the state of a replaced result from schema 0001, or "" if its outcomes do not determine it."""
    return "completed" if result.outcomes and all(map(math.isfinite, result.outcomes.values())) else ""


def get_best_trial(context: ServiceContext, request: pb.StudyRequest) -> pb.BestResponse:
    with context.read_study(request) as (db, study):
        definition = context.definitions.get_definition(db, study)
        trial = trials.find_best_trial(db, study)
    if len(definition.objectives) > 1:
        raise InvalidArgument("best: with several objectives no one trial is best; use pareto")
    if trial is None:
        requirement = "feasible" if study.completed_count else "completed"
        suffix = " at the highest fidelity" if definition.fidelity else ""
        detail = f" with a value of {definition.objective!r}" if study.completed_count else ""
        raise NotFound(f"the study {study.name!r} has no {requirement} trial{suffix} yet{detail}")
    is_out_of_bounds = not contains_point(definition.space, definition.migrate_params(trial.params))
    return pb.BestResponse(trial=build_trial_message(trial, definition), outside=is_out_of_bounds)


def get_pareto_front(context: ServiceContext, request: pb.StudyRequest) -> pb.TrialPage:
    with context.optimizers.lock_optimizer(context.get_study(request)) as optimizer:
        trial_numbers = optimizer.find_pareto_ids()
    with context.read_study(request) as (db, study):
        definition = context.definitions.get_definition(db, study)
        return pb.TrialPage(
            trials=[
                build_trial_message(trial, definition)
                for trial in trials.get_trials_by_number(db, study, trial_numbers)
            ]
        )
