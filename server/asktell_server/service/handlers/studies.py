"""The RPCs that create, read, update and delete studies."""

import secrets
from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection

from asktell.domain.definition import Definition, validate_settings
from asktell.domain.space import inherit_descriptors, select_compatible_values
from asktell.errors import Conflict, InvalidArgument, NotFound
from asktell.serialization import pb
from asktell.serialization.definitions import read_settings
from asktell.serialization.scalars import get_optional_field
from asktell_server.service.context import ServiceContext, load_study
from asktell_server.service.definition_cache import parse_definition, read_serialized_definition
from asktell_server.service.idempotency import IdempotencyRecord
from asktell_server.service.messages import build_study_message
from asktell_server.service.transaction import StudyTransaction
from asktell_server.store import studies, trials
from asktell_server.store.rows import StudyRow
lazy from asktell_server.optimizer.optimizer import Optimizer  # loads SciPy, which most commands do not need

_MAX_REPORTED_DIFFERENCES = 10


def get_database_identity(context: ServiceContext, request: pb.HelloRequest) -> pb.HelloResponse:
    with context.database.connect() as db:
        return pb.HelloResponse(database_uid=studies.get_database_uid(db), place=context.database.location_id)


def open_study(context: ServiceContext, request: pb.OpenStudyRequest) -> pb.Study:
    record = IdempotencyRecord("OpenStudy", request)
    settings = validate_settings(read_settings(request.definition))
    with context.database.connect() as db:
        if study := studies.find_study(db, request.study):
            return _open_existing_study(context, db, study, settings)
        if "space" not in settings:
            raise NotFound(f"there is no study {request.study!r}; give a space to create it")
    definition = _validate_with_optimizer(Definition.create(**{"seed": secrets.randbits(32)} | settings))
    with context.database.begin_write() as db:
        studies.lock_study_name(db, request.study)
        if study := studies.find_study(db, request.study):
            return _open_existing_study(context, db, study, settings)
        now = studies.get_database_time(db)
        study = StudyRow(request.study, created_at=now, changed_at=now, now=now)
        studies.insert_study(db, study)
        context.definitions.save_definition(db, study, definition)
        studies.update_study(db, study)
        return record.get_response(db) or record.save_response(db, build_study_message(db, study, definition))


def _open_existing_study(
    context: ServiceContext, db: Connection, study: StudyRow, settings: Mapping[str, Any]
) -> pb.Study:
    """Return the study's message. Raise `Conflict` unless `settings` match a version of its definition."""
    definition = context.definitions.get_definition(db, study)
    if differences := _list_differences(settings, definition):
        previous_definitions = map(parse_definition, studies.list_previous_definitions(db, study))
        if all(_list_differences(settings, previous) for previous in previous_definitions):
            raise Conflict(
                f"the study {study.name!r} exists with other settings; update it, or use another name:\n  "
                + "\n  ".join(differences)
            )
    return build_study_message(db, study, definition)


def _list_differences(settings: Mapping[str, Any], definition: Definition) -> list[str]:
    differences = []
    # `related` is not compared, because the related study may have gained results since it was stored.
    for name in (name for name in settings if name != "related"):
        stored, given = getattr(definition, name), settings[name]
        if isinstance(stored, dict) and isinstance(given, dict):
            pairs_by_path = {
                f"{name}.{key}": (stored.get(key, "absent"), given.get(key, "absent"))
                for key in stored | given
            }
        elif isinstance(stored, tuple):
            pairs_by_path = {name: (sorted(stored), sorted(given))}
        else:
            pairs_by_path = {name: (stored, given)}
        differences += [
            f"{path}: stored {stored_value!s:.200}, given {given_value!s:.200}"
            for path, (stored_value, given_value) in pairs_by_path.items()
            if stored_value != given_value
        ]
    return differences[:_MAX_REPORTED_DIFFERENCES]


def _validate_with_optimizer(definition: Definition) -> Definition:
    if definition.parameter_constraints or definition.policy != "ei":  # otherwise SciPy need not be loaded
        Optimizer(definition).validate_definition()
    return definition


def get_study(context: ServiceContext, request: pb.StudyRequest) -> pb.Study:
    with context.read_study(request) as (db, study):
        return build_study_message(db, study, context.definitions.get_definition(db, study))


def get_definition(context: ServiceContext, request: pb.StudyRequest) -> pb.Definition:
    with context.read_study(request) as (db, study):
        message = pb.Definition.FromString(read_serialized_definition(db, study))
    message.version = study.definition_version
    return message


def list_studies(context: ServiceContext, request: pb.ListStudiesRequest) -> pb.ListStudiesResponse:
    response = pb.ListStudiesResponse()
    with context.database.connect() as db:
        for study in studies.list_studies(db):
            try:
                definition = context.definitions.get_definition(db, study)
            except NotFound:
                continue  # deleted since it was listed
            response.studies.append(build_study_message(db, study, definition))
    return response


def update_study(context: ServiceContext, request: pb.UpdateStudyRequest) -> pb.Study:
    record = IdempotencyRecord("UpdateStudy", request)
    settings = dict.fromkeys(request.clear) | validate_settings(read_settings(request.definition))
    while True:  # validation can be slow, so it runs outside the transaction and is repeated on a conflict
        with context.read_study(request) as (db, study):
            if stored_response := record.get_response(db):
                return stored_response  # type: ignore[no-any-return]
            old_definition = context.definitions.get_definition(db, study)
        definition = (
            _validate_with_optimizer(_apply_settings(old_definition, settings))
            if settings
            else old_definition
        )
        is_changed = definition != old_definition
        if is_changed and get_optional_field(request, "if_version") not in (None, study.definition_version):
            raise Conflict(
                f"the definition of {study.name!r} has changed from version {request.if_version} to "
                f"{study.definition_version} since it was read, so the update was not stored. Read it again "
                "(study.definition) and repeat the update:\n  "
                + "\n  ".join(_list_differences(definition.settings, old_definition))
            )
        if definition.model.kernel == "matern12" != old_definition.model.kernel:
            _check_no_gradients(context, study)
        with context.begin_transaction(request) as transaction:
            db = transaction.db
            if transaction.study.definition_digest != study.definition_digest or record.get_response(db):
                continue
            if is_changed:
                _replace_definition(transaction, definition)
            if request.HasField("paused"):
                transaction.study.is_paused = request.paused
                transaction.mark_study_changed()
            transaction.flush()
            return record.save_response(db, build_study_message(db, transaction.study, definition))


def _check_no_gradients(context: ServiceContext, study: StudyRow) -> None:
    with context.optimizers.lock_optimizer(study) as optimizer:
        if optimizer.history.gradients:
            raise InvalidArgument("model.kernel: 'matern12' has no derivative, and this study has gradients")


def _apply_settings(old_definition: Definition, settings: Mapping[str, Any]) -> Definition:
    if settings.get("space"):
        settings = {**settings, "space": inherit_descriptors(settings["space"], old_definition.space)}
    space = settings.get("space") or old_definition.space
    previous = {name: value for name, value in old_definition.previous.items() if name in space}
    previous |= settings.get("previous") or {}
    old_settings = old_definition.settings | {"guess": select_compatible_values(space, old_definition.guess)}
    definition = Definition.create(**old_settings | dict(settings) | {"previous": previous})
    if (definition.objectives, set(definition.match)) != (
        old_definition.objectives,
        set(old_definition.match),
    ):
        raise InvalidArgument("minimize, maximize, match: the objectives of a study cannot change")
    if removed_names := [
        name for name in old_definition.outcome_names if name not in definition.outcome_names
    ]:
        raise InvalidArgument(
            f"outcomes: {removed_names[0]!r} cannot be removed, since workers may still tell it"
        )
    return definition


def _replace_definition(transaction: StudyTransaction, definition: Definition) -> None:
    """Store `definition`, and cancel the queued trials whose points it excludes."""
    if transaction.study.trial_count:
        _check_trials_can_migrate(transaction.definition, definition)
    transaction.set_definition(definition)
    queued_trials = trials.list_trials(transaction.db, transaction.study, states=["queued"])
    for trial in list(transaction.track_rows(queued_trials)):
        params = definition.migrate_params(trial.asked_params)
        is_missing_context = any(
            parameter.context and name not in params for name, parameter in definition.space.items()
        )
        if not definition.can_suggest(params) and not is_missing_context:
            transaction.set_state(trial, "cancelled", reason="the study no longer allows its point")


def _check_trials_can_migrate(old_definition: Definition, definition: Definition) -> None:
    """Raise `InvalidArgument` if existing trials would have no valid value for a parameter."""
    for name, parameter in definition.space.items():
        old_parameter = old_definition.space.get(name)
        if old_parameter is None:
            if name not in definition.previous and not parameter.when:
                raise InvalidArgument(
                    f"space.{name}: is new; give the value that it has had so far, "
                    f"as previous={{{name!r}: …}}"
                )
        elif parameter.is_numeric and not old_parameter.is_numeric:
            for label in map(old_parameter.get_value, range(old_parameter.size or 0)):
                parameter.canonicalize(label, f"space.{name} (an earlier value)")


def delete_study(context: ServiceContext, request: pb.DeleteStudyRequest) -> pb.Empty:
    record = IdempotencyRecord("DeleteStudy", request)
    with context.database.begin_write() as db:
        studies.lock_study_name(db, request.study)
        if record.get_response(db) is None:
            studies.delete_study(db, load_study(db, request, for_update=True))
            record.save_response(db, pb.Empty())
    return pb.Empty()
