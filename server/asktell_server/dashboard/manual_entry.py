"""Handlers of the forms that request trials and enter or correct results manually."""

from collections.abc import Sequence
from typing import Any

from starlette.responses import Response

from asktell import limits
from asktell.domain import validation
from asktell.domain.definition import Definition
from asktell.errors import InvalidArgument
from asktell_server.dashboard.forms import Field, Form, build_parameter_field, hash_name
from asktell_server.dashboard.rendering import redirect_with_notice, render_form_page
from asktell_server.dashboard.request_context import RequestContext
from asktell_server.dashboard.trial_editor import TrialEdit, TrialEditor

_PAGE_SIZE = 100
_MAX_FORM_TRIALS = 2 * _PAGE_SIZE  # a page after an error also lists the trials with unsaved edits
_MAX_OPTIONS_PER_TRIAL = 100  # in a larger space, only the page of a trial has its parameter fields
_COUNT_FIELD = Field("count", "How many", "1")
_PLATE_FIELDS = (
    Field("replicate_count", "Replicates of each point"),
    Field("plate_size", "Wells on the plate"),
)


def show_pending_trials(context: RequestContext) -> Response:
    return _render_pending_trials(context, context.study.read_definition(), Form())


def submit_pending_trials(context: RequestContext) -> Response:
    """Store nothing unless every field is valid. A conflict leaves only its own trial unsaved."""
    study, form = context.study, Form(dict(context.form_data))
    definition = study.read_definition()
    uids = [name.removesuffix(".note") for name in form.data if name.endswith(".note")]
    if len(uids) > _MAX_FORM_TRIALS:
        raise InvalidArgument(f"form: more than the limit of {_MAX_FORM_TRIALS} trials")
    edits: dict[TrialEditor, TrialEdit] = {}
    for uid in uids:
        editor = TrialEditor(study.trial(uid), definition, form)
        if (edit := editor.parse_edit()) != TrialEdit() or form.has_errors(uid):
            edits[editor] = edit
        else:
            form.discard_fields(uid)
    ask_arguments = _parse_ask(form, definition) if form.get_text("action") == "ask" else {}
    if form.errors:
        form.errors[""] = "Nothing was saved. Correct the fields below."
        return _render_pending_trials(context, definition, form, list(edits))

    saved_ids, unsaved_editors = [], []
    for editor, edit in edits.items():
        editor.save_edit(edit)
        if form.has_errors(editor.trial.uid):
            unsaved_editors.append(editor)
        else:
            saved_ids.append(str(editor.trial.id))
            form.discard_fields(editor.trial.uid)
    if ask_arguments and not form.errors:
        with form.capture_error(_COUNT_FIELD.name):
            study.ask_batch(**ask_arguments, rounded=True)
    if form.errors:
        saved_message = f"Saved only trial{'s' * (len(saved_ids) > 1)} {', '.join(saved_ids)}"
        form.errors[""] = f"{saved_message if saved_ids else 'Nothing was saved'}. See below."
        return _render_pending_trials(context, definition, form, unsaved_editors)
    notice = "saved" if edits else "unchanged"
    if ask_arguments:
        notice = "saved_and_asked" if edits else "asked"
    return redirect_with_notice(context, "bench", notice)


def _build_context_fields(definition: Definition) -> dict[str, Field]:
    return {
        name: build_parameter_field("fixed", name, parameter, {})
        for name, parameter in definition.space.items()
        if parameter.context
    }


def _build_shared_fields(definition: Definition) -> dict[str, Field]:
    return {
        name: Field(f"shared.{hash_name(name)}", name)
        for name, parameter in definition.space.items()
        if not parameter.context
    }


def _parse_ask(form: Form, definition: Definition) -> dict[str, Any]:
    """Return the arguments of `Study.ask_batch`."""
    fixed: validation.Params = {}
    shared = [name for name, field in _build_shared_fields(definition).items() if form.get_text(field.name)]
    arguments: dict[str, Any] = {"fixed": fixed, "shared": shared}
    with form.capture_error(name := _COUNT_FIELD.name):
        arguments["n"] = validation.validate_int(form.parse_number(name), name, 1, _PAGE_SIZE)
    for name in filter(form.get_text, (field.name for field in _PLATE_FIELDS)):
        with form.capture_error(name):
            arguments[name] = validation.validate_int(form.parse_number(name), name, 1, limits.BATCH)
    for name, field in _build_context_fields(definition).items():
        with form.capture_error(field.name):
            fixed[name] = form.parse_parameter(field, definition.space[name])
    return arguments


def _render_pending_trials(
    context: RequestContext, definition: Definition, form: Form, unsaved_editors: Sequence[TrialEditor] = ()
) -> Response:
    """Render the form. It includes the trials of `unsaved_editors` even if they are no longer running."""
    pending_trials = [trial for trial in context.study.trials("running") if trial.lease is None]
    editors = {trial.id: TrialEditor(trial, definition, form) for trial in pending_trials[:_PAGE_SIZE]}
    editors |= {editor.trial.id: editor for editor in unsaved_editors}
    option_count = sum(1 if p.is_numeric else p.size or 1 for p in definition.space.values())
    return render_form_page(
        context,
        "manual_entry",
        form,
        definition=definition,
        editors=[editors[trial_id] for trial_id in sorted(editors)],
        omitted_count=max(len(pending_trials) - _PAGE_SIZE, 0),
        ask_fields=[_COUNT_FIELD, *_build_context_fields(definition).values()],
        plate_fields=_PLATE_FIELDS,
        has_parameter_fields=option_count <= _MAX_OPTIONS_PER_TRIAL,
        shared_fields=_build_shared_fields(definition).values(),
    )


def show_trial(context: RequestContext) -> Response:
    return _render_trial(context, _load_editor(context))


def submit_trial(context: RequestContext) -> Response:
    editor = _load_editor(context)
    form = editor.form
    edit = editor.parse_edit(should_drop=form.get_text("action") == "drop")
    is_unchanged = edit == TrialEdit()
    if not (form.errors or is_unchanged):
        editor.save_edit(edit)
    if form.errors:
        form.errors[""] = "Nothing was saved. See below."
        return _render_trial(context, editor)
    notice = "unchanged" if is_unchanged else "saved"
    return redirect_with_notice(context, "trial", notice, uid=editor.trial.uid)


def _load_editor(context: RequestContext) -> TrialEditor:
    trial = context.study.trial(context.query.get("uid", ""))
    return TrialEditor(trial, context.study.read_definition(), Form(dict(context.form_data)))


def _render_trial(context: RequestContext, editor: TrialEditor) -> Response:
    def sort_outcomes(values: dict[str, float]) -> dict[str, float]:
        return {name: values[name] for name in editor.definition.outcome_names if name in values} | values

    return render_form_page(
        context,
        "trial",
        editor.form,
        definition=editor.definition,
        editor=editor,
        revisions=editor.trial.revisions(),
        sort_outcomes=sort_outcomes,
    )
