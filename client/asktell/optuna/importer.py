"""Imports an Optuna study into an asktell study."""

import logging
from collections import Counter
from typing import Any, Unpack

import optuna
from optuna.trial import FrozenTrial, TrialState

from asktell.client import Client
from asktell.domain import validation
from asktell.domain.definition import Definition, StudySettings
from asktell.errors import InvalidArgument, NotFound
from asktell.optuna.spaces import (
    convert_distribution,
    get_constraint_values,
    get_latest_distributions,
    infer_space,
)
from asktell.study import Study
from asktell.tables.columns import Layout
from asktell.tables.importer import add_new_rows
from asktell.tables.readers import Table

log = logging.getLogger("asktell")

_STATE_CELLS = {TrialState.COMPLETE: "", TrialState.FAIL: "failed", TrialState.PRUNED: "stopped"}


def import_study(
    client: Client, source: optuna.Study, name: str | None = None, **settings: Unpack[StudySettings]
) -> Study:
    """Add the new finished trials of `source`, and log a warning that lists what is left out.

    Pruned trials become stopped ones. `settings` override the inferred settings.
    """
    name = name or source.study_name
    objectives = source.metric_names or [
        f"value{index}" if len(source.directions) > 1 else "value" for index in range(len(source.directions))
    ]
    try:
        study = client.study(name)
    except NotFound:
        study = client.study(name, **_infer_settings(source, objectives, dict(settings)) | settings)
    else:
        client.study(name, **settings)  # raises `Conflict` if `settings` differ from the stored ones
    table, omission_counts = _build_table(source, objectives, study.definition)
    add_new_rows(study, table)
    if omission_counts:
        omissions = "; ".join(f"{description}: {count:,}" for description, count in omission_counts.items())
        log.warning("asktell: left out of the import: %s", omissions)
    return study


def _infer_settings(source: optuna.Study, objectives: list[str], overrides: dict[str, Any]) -> Any:
    completed = source.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
    distributions = get_latest_distributions(completed)
    space = infer_space(distributions, completed, _convert_value)
    space |= {
        name: convert_distribution(distributions[name], _convert_value)
        for name in overrides.get("previous") or ()
        if name in distributions
    }
    if "space" not in overrides and not completed:
        raise InvalidArgument(
            f"space: the Optuna study {source.study_name!r} has no completed trial to infer it from"
        )
    for name in distributions.keys() - space.keys() if "space" not in overrides else ():
        raise InvalidArgument(
            f"space.{name}: some trials lack it, and no other parameter decides which; "
            f"give the value that it had in those, as previous={{{name!r}: …}}, or give the space"
        )
    constraint_names = list({name: None for trial in completed for name in get_constraint_values(trial)})
    objectives_by_direction: dict[str, list[str]] = {}
    for objective, direction in zip(objectives, source.directions, strict=True):
        objectives_by_direction.setdefault(direction.name.lower(), []).append(objective)
    constraint_settings = {
        "outcomes": constraint_names,
        "constraints": [f"`{name}` <= 0" for name in constraint_names],
    }
    return {"space": space} | objectives_by_direction | constraint_settings


def _build_table(
    source: optuna.Study, objectives: list[str], definition: Definition
) -> tuple[Table, Counter[str]]:
    """Return the trials to import, and the number of omitted items by their description."""
    if unknown_names := set(objectives) - set(definition.objectives):
        raise InvalidArgument(f"minimize, maximize: must name Optuna's objective {min(unknown_names)!r}")
    fields = Layout(definition).field_columns
    header = [*definition.space, *definition.outcome_names, fields["state"], fields["note"]]
    rows, omission_counts = [], Counter({"user attributes": len(source.user_attrs)})
    for trial in source.get_trials(deepcopy=False):
        omission_counts["intermediate values"] += len(trial.intermediate_values)
        omission_counts["user attributes"] += len(trial.user_attrs)
        if description := _describe_omission(trial, definition):
            omission_counts[description] += 1
            continue
        omission_counts.update(
            f"values of the parameter {n!r}" for n in trial.params if n not in definition.space
        )
        params = definition.migrate_params(trial.params)
        cells: dict[str, Any] = {name: _convert_value(None, value) for name, value in params.items()}
        if trial.state != TrialState.FAIL:
            cells |= dict(zip(objectives, _get_values(trial), strict=True)) | get_constraint_values(trial)
        cells[fields["state"]] = _STATE_CELLS[trial.state]
        cells[fields["note"]] = f"Optuna trial {trial.number}"
        rows.append((trial.number, list(map(cells.get, header))))
    return Table(header, list(rows)), +omission_counts


def _describe_omission(trial: FrozenTrial, definition: Definition) -> str:
    """Return the kind of omitted trials that `trial` belongs to, or an empty string if it is imported."""
    if trial.state not in _STATE_CELLS:
        return "unfinished trials"
    if trial.state == TrialState.PRUNED and not _get_values(trial):
        return "pruned trials without a value"
    if trial.state != TrialState.COMPLETE:  # an invalid completed trial fails the whole import
        try:
            definition.validate_point(definition.migrate_params(trial.params))
        except InvalidArgument:
            return "pruned or failed trials with missing or invalid parameters"
    return ""


def _get_values(trial: FrozenTrial) -> list[float]:
    """Return the objective values, or else the last intermediate value."""
    if trial.values or trial.last_step is None:
        return trial.values or []
    return [trial.intermediate_values[trial.last_step]]


def _convert_value(distribution: object, value: Any) -> Any:
    """Optuna's storages return a tuple as a list."""
    return validation.validate_value(value, "choice") if isinstance(value, list) else value
