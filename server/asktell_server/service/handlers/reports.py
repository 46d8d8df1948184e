"""The RPCs that store and list the intermediate values of trials."""

from asktell import limits
from asktell.domain import validation
from asktell.domain.definition import Definition
from asktell.domain.early_stopping import EarlyStopping
from asktell.domain.results import check_outcome_names
from asktell.errors import InvalidArgument
from asktell.serialization import pb
from asktell.serialization.scalars import get_optional_field
from asktell_server.service import early_stopping, successive_halving
from asktell_server.service.context import ServiceContext
from asktell_server.service.idempotency import make_idempotent_handler
from asktell_server.service.transaction import StudyTransaction
from asktell_server.store import reports
from asktell_server.store.rows import ResultRow, TrialRow

_MAX_REPORTS_PER_PAGE = 100_000


@make_idempotent_handler("Report")
def report_value(transaction: StudyTransaction, request: pb.ReportRequest) -> pb.ReportResponse:
    step = validation.validate_finite(get_optional_field(request, "step"), "step")
    value = _parse_value(transaction.definition, request)
    trial = transaction.get_trial(request)
    trial.report_count += reports.upsert_report(transaction.db, transaction.study, trial.number, step, value)
    if trial.report_count > limits.REPORTS:
        raise InvalidArgument(f"step: more than the limit of {limits.REPORTS:,} reports for one trial")
    transaction.save_trial(trial)
    outcomes = reports.name_values(value, transaction.definition.objective)
    if trial.state == "running" and _should_stop(transaction, trial, step, outcomes):
        result = ResultRow(outcomes, None, None, None, None, trial.handout, transaction.now, "stopped")
        transaction.append_result(trial, result)
        transaction.set_state(trial, "stopped", trial.is_charged, f"behind the best trials at step {step:g}")
    return pb.ReportResponse(stop=trial.state == "stopped")


def _parse_value(definition: Definition, request: pb.ReportRequest) -> reports.ReportedValue:
    if request.values and request.HasField("value"):
        raise InvalidArgument("values: cannot be combined with `value`")
    value = dict(request.values) or validation.validate_float(get_optional_field(request, "value"), "value")
    names = reports.name_values(value, definition.objective)
    check_outcome_names(definition, names, stored_names=())
    required_names = [definition.objective]
    if definition.early_stopping:  # the report may become the trial's result
        required_names = [
            n for n in definition.outcome_names if n in definition.objectives or n == definition.cost
        ]
    if any(name not in names for name in required_names):
        raise InvalidArgument(f"value: must be a mapping with a value for each of {required_names}")
    return value


def _should_stop(
    transaction: StudyTransaction, trial: TrialRow, step: float, values: dict[str, float]
) -> bool:
    if isinstance(settings := transaction.definition.early_stopping, EarlyStopping):
        return successive_halving.should_stop(transaction, settings, trial, step, values)
    return settings and early_stopping.should_stop(transaction, trial, step)


def list_curves(context: ServiceContext, request: pb.ListCurvesRequest) -> pb.ListCurvesResponse:
    page, report_count = pb.ListCurvesResponse(), 0
    with context.read_study(request) as (db, study):
        definition = context.definitions.get_definition(db, study)
        outcome = request.outcome or definition.objective
        # Numbers are clamped so that they fit the integer columns.
        requested_numbers = [
            min(number, study.trial_count + 1)
            for number in validation.validate_list(request.trials, "trials", limits.PAGE)
        ]
        after = min(request.after, study.trial_count)
        numbers = reports.list_trial_numbers(db, study, after, requested_numbers, limits.PAGE + 1)
        for index, number in enumerate(numbers):
            if report_count >= _MAX_REPORTS_PER_PAGE or index == limits.PAGE:
                page.next = numbers[index - 1]
                break
            curve = [
                (step, values[outcome])
                for step, value in reports.get_curve(db, study, number)
                if outcome in (values := reports.name_values(value, definition.objective))
            ]
            if curve:
                page.curves.add(trial=number, steps=[step for step, _ in curve], values=[v for _, v in curve])
            report_count += len(curve)
    return page
