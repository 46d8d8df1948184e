"""Converts database rows to protobuf messages."""

from collections.abc import Callable

from sqlalchemy import Connection

from asktell.domain.definition import Definition
from asktell.domain.records import STATES
from asktell.serialization import pb
from asktell.serialization.scalars import write_params
from asktell.serialization.trials import write_outcomes
from asktell_server.service.termination import get_finish_reason
from asktell_server.store import trials
from asktell_server.store.rows import StudyRow, TrialRow


def build_trial_message(
    trial: TrialRow, definition: Definition, message_factory: Callable[..., pb.Trial] = pb.Trial
) -> pb.Trial:
    """Return `trial` as a message. Passing a repeated field's `add` as `message_factory` avoids a copy."""
    message = message_factory(
        id=trial.number,
        uid=trial.uid,
        key=trial.key,
        state=trial.state,
        source=trial.source,
        cost=trial.cost,
        reason=trial.reason,
        worker=trial.worker,
        handout=trial.handout,
        repeat_of=trial.repeat_of,
        lease=trial.lease_seconds,
        created=trial.created_at,
        started=trial.started_at,
        finished=trial.finished_at,
        note=trial.note,
        revision=trial.revision,
        version=trial.version,
    )
    write_params(message.params, trial.params)
    if trial.metadata:
        write_params(message.metadata, trial.metadata)
    if result := trial.result:
        write_outcomes(message, result.outcomes)
        for map_field, values in ((message.noise, result.noise), (message.gradient, result.gradient)):
            for name in values or ():
                map_field[name] = values[name]  # type: ignore[index]
        if result.params is not None:
            write_params(message.asked, trial.asked_params)
        if trial.state != "failed" and definition.objective in message.values:
            message.value = result.outcomes[definition.objective]
    return message


def build_study_message(db: Connection, study: StudyRow, definition: Definition) -> pb.Study:
    best_trial = trials.find_best_trial(db, study)
    return pb.Study(
        name=study.name,
        uid=study.uid,
        version=study.definition_version,
        change=study.change_number,
        counts={state: study.get_state_count(state) for state in STATES},
        spent=study.spent_budget,
        budget=definition.budget,
        spent_cost=trials.sum_costs(db, study) if definition.has_cost else None,
        cost_budget=definition.cost_budget,
        paused=study.is_paused,
        finished=get_finish_reason(db, study, definition) or study.finish_reason,
        objectives=definition.objectives,
        best=build_trial_message(best_trial, definition) if best_trial else None,
        live_workers=trials.count_leased_trials(db, study, live_only=True),
        created=study.created_at,
        changed=study.changed_at,
        now=study.now,
    )
