"""Handlers of the page that imports a table of results, or adds one result."""

from starlette.responses import Response

from asktell.domain.definition import Definition
from asktell.errors import Conflict, InvalidArgument
from asktell.tables.importer import ImportOptions, ImportPlan
from asktell_server.dashboard.forms import Field, Form, hash_name
from asktell_server.dashboard.point_form import build_point_fields, parse_point
from asktell_server.dashboard.rendering import redirect_with_notice, render_form_page
from asktell_server.dashboard.request_context import RequestContext
from asktell_server.dashboard.uploads import open_upload

_MAX_PREVIEW_ROWS = 200
_OPTION_FIELDS = (
    Field("sheet", "Sheet, if several have a table"),
    Field("decimal", "Decimal mark", "", {"": "Detect", ".": "Point", ",": "Comma"}),
    Field("ignore", "Columns to ignore, one per line", is_multiline=True),
)


def handle_import(context: RequestContext) -> Response:
    """Preview the uploaded table. "confirm" stores it only if it has the effect that the preview showed."""
    study, form, plan = context.study, Form(dict(context.form_data)), None
    definition, action = study.read_definition(), form.get_text("action")
    if action:
        context.require_role("work", "adding results")
    if action == "add":
        params, values = parse_point(form, definition), _parse_values(form, definition)
        if not form.errors:
            with form.capture_error("result"):
                return redirect_with_notice(context, "trial", "saved", uid=study.add(params, values).uid)
    elif action:
        trial_count = sum(study.status().counts.values())
        with form.capture_error("table"), open_upload(form, "table") as path:
            plan = ImportPlan(study, path, _parse_options(form))
            if action == "confirm":
                is_as_previewed = form.get_text("digest") == plan.compute_digest()
                if plan.changes and not (is_as_previewed and plan.store_results(trial_count)):
                    raise Conflict("the study has changed since the preview. Check it, and confirm again")
                return redirect_with_notice(context, "bench", "imported")
        if plan:
            form.data["digest"] = plan.compute_digest()
    if form.errors:
        form.errors[""] = "Nothing was saved. See below."
    return render_form_page(
        context,
        "import",
        form,
        definition=definition,
        plan=plan,
        max_preview_rows=_MAX_PREVIEW_ROWS,
        option_fields=_OPTION_FIELDS,
        point_fields=build_point_fields(definition, {}).values(),
        outcome_fields=_build_outcome_fields(definition).values(),
    )


def _parse_options(form: Form) -> ImportOptions:
    return ImportOptions(
        correct=bool(form.get_text("correct")),
        replicates=bool(form.get_text("replicates")),
        sheet=form.get_text("sheet") or None,
        decimal=form.get_text("decimal") or None,
        ignore=list(filter(None, map(str.strip, form.get_text("ignore").split("\n")))),
    )


def _build_outcome_fields(definition: Definition) -> dict[str, Field]:
    return {name: Field(f"value.{hash_name(name)}", name) for name in definition.outcome_names}


def _parse_values(form: Form, definition: Definition) -> dict[str, float]:
    fields, values = _build_outcome_fields(definition), {}
    for name, field in fields.items():
        with form.capture_error(field.name):
            if form.get_text(field.name):
                values[name] = form.parse_number(field.name, allows_bound=True)
            elif name == definition.objective and not any(form.get_text(f.name) for f in fields.values()):
                raise InvalidArgument("enter the result")
    return values
