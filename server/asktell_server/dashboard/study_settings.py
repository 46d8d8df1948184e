"""Handlers of the pages that create, edit, pause and delete a study."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from starlette.responses import RedirectResponse, Response

from asktell.domain import validation
from asktell.domain.definition import Definition, validate_settings
from asktell.errors import Conflict, InvalidArgument
from asktell_server.dashboard.forms import Form
from asktell_server.dashboard.rendering import redirect_with_notice, render_form_page
from asktell_server.dashboard.request_context import RequestContext
from asktell_server.dashboard.study_files import read_uploaded_settings
from asktell_server.dashboard.study_form import StudyForm
from asktell_server.dashboard.uploads import get_filename, open_upload


def handle_new_study(context: RequestContext) -> Response:
    """Show the form, filled in from the file `table` if there is one. The action "save" creates the study."""
    form, action = Form(dict(context.form_data)), context.form_data.get("action")
    context.require_role("work", "creating a study")
    name, comments = "", list[str]()
    settings: dict[str, Any] = {}
    if action == "upload" or get_filename(form, "table"):
        with form.capture_error("table"), open_upload(form, "table") as path:
            default_name = PurePath(get_filename(form, "table")).stem
            name, file_settings, comments = read_uploaded_settings(path, default_name)
            settings = _validate_file_settings(file_settings)
        if form.errors:
            form.discard_fields("table.")
    study_names = [status.name for status in context.client.studies()]
    study_form = StudyForm(form, name, settings, study_names)
    if action in ("check", "save") and (new_settings := _parse_settings(study_form)) and action == "save":
        with form.capture_error("name"):
            name = validation.validate_identifier(form.get_text("name"), "name")
            if name in study_names:
                raise Conflict(f"a study named {name!r} exists already")
        if not form.errors:
            with form.capture_error("definition"):
                context.client.study(name, **new_settings, related=_resolve_related(context, study_form))
                if PurePath(get_filename(form, "table")).suffix.lower() not in ("", ".toml"):
                    # 307 makes the browser send the form again, so that the table's rows are previewed.
                    return RedirectResponse(context.build_url("import", study=name), 307)
                return redirect_with_notice(context, "bench", "created", study=name)
    if form.errors:
        form.errors[""] = "No study was created. See below."
    return render_form_page(context, "new_study", form, study_form=study_form, comments=comments)


def handle_settings(context: RequestContext) -> Response:
    """Show the form. The action "save" updates the study if it is at the version that the page showed."""
    form, action, study = Form(dict(context.form_data)), context.form_data.get("action"), context.study
    version, definition = study.status().version, study.definition
    other_names = [status.name for status in context.client.studies() if status.name != study.name]
    study_form = StudyForm(form, study.name, definition.settings, other_names)
    if action:
        context.require_role("admin", "changing a study")
    if action in ("check", "save") and (settings := _parse_settings(study_form)) and action == "save":
        with form.capture_error("definition"):
            if form.get_text("version") != str(study.status().version):
                raise Conflict("somebody changed the study after you opened this page. Open Settings again")
            study.update(**settings, related=_resolve_related(context, study_form))
            return redirect_with_notice(context, "settings", "saved")
    if form.errors:
        form.errors[""] = "Nothing was saved. See below."
    return render_form_page(
        context, "settings", form, definition=definition, study_form=study_form, version=version
    )


def submit_state_change(context: RequestContext) -> Response:
    study, action = context.study, context.form_data.get("action")
    validation.validate_member(action, ("pause", "resume", "delete"), "action", "action")
    if action != "delete":
        (study.pause if action == "pause" else study.resume)()
        return redirect_with_notice(context, "settings", f"{action}d")
    if context.form_data.get("confirmation", "").strip() != study.name.strip():
        raise InvalidArgument("Nothing was deleted: the text that you typed is not the study's name")
    study.status()  # raises if the study was recreated after the page was rendered
    context.client.delete(study.name)
    return RedirectResponse("./", 303)


def _validate_file_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Validate `settings`. A related study that the file gives by name maps to None."""
    related = settings.get("related")
    names = [related] if isinstance(related, str) else related
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        return validate_settings({**settings, "related": None}) | {"related": dict.fromkeys(names)}
    return validate_settings(settings)


def _parse_settings(study_form: StudyForm) -> dict[str, Any] | None:
    """Return the settings, or None after recording their errors in the form."""
    form, settings = study_form.form, study_form.parse_settings()
    if not form.errors:
        with form.capture_error("definition"):
            Definition.create(**settings)
    return None if form.errors else settings


def _resolve_related(context: RequestContext, study_form: StudyForm) -> dict[str, Any]:
    stored_results = study_form.settings.get("related", {})
    return {
        name: stored_results.get(name) or context.client.study(name)
        for name in study_form.list_related_names()
    }
