"""Template rendering and static files."""

import functools
import hashlib
import secrets
from pathlib import Path
from typing import Any

from starlette.responses import HTMLResponse, RedirectResponse
from starlette.staticfiles import StaticFiles

from asktell.plots import templating
from asktell_server.dashboard.forms import Form, format_field_value
from asktell_server.dashboard.request_context import RequestContext

TEMPLATES = templating.create_environment(__package__)
TEMPLATES.filters["format_field_value"] = format_field_value
STATIC_FILES = StaticFiles(
    packages=[(__package__, "static"), ("asktell.plots", "static"), ("plotly", "package_data")]
)
_NOTICES = {
    "saved": "Saved.",
    "unchanged": "No field was changed, so there was nothing to save.",
    "asked": "New experiments are waiting below.",
    "saved_and_asked": "Saved. New experiments are waiting below.",
    "created": "The study is created. Ask for its first experiments below.",
    "imported": "The table's results are stored.",
    "queued": "The point is queued. It is the first that an ask returns.",
    "paused": "The study is paused. It still accepts results.",
    "resumed": "The study is resumed.",
}


@functools.cache
def _get_static_url(name: str) -> str:
    """Return the URL of the static file `name`, with a content hash for cache busting."""
    path, _ = STATIC_FILES.lookup_path(name)
    return f"static/{name}?{hashlib.sha256(Path(path).read_bytes()).hexdigest()[:12]}"


def render_page(
    context: RequestContext, template_name: str, status_code: int = 200, **variables: Any
) -> HTMLResponse:
    defaults = {
        "template_name": template_name,
        "build_url": context.build_url,
        "get_static_url": _get_static_url,
        "is_logged_in": bool(context.token),
    }
    template = TEMPLATES.get_template(f"{template_name}.html")
    return HTMLResponse(template.render(defaults | variables), status_code)


def render_form_page(
    context: RequestContext, template_name: str, form: Form, **variables: Any
) -> HTMLResponse:
    """Render a page with a form. If the query names a study, the page gets its current status."""
    if "study" in context.query:
        variables |= {"status": context.study.status(), "study_uid": context.study.uid}
    return render_page(
        context,
        template_name,
        form.status_code,
        form=form,
        form_id=secrets.token_hex(16),
        submitted_form_id=form.get_text("form_id") or context.query.get("form_id", ""),
        has_write_access=context.backend.has_role(context.token, "work"),
        has_admin_access=context.backend.has_role(context.token, "admin"),
        notice=_NOTICES.get(context.query.get("notice", "")),
        **variables,
    )


def redirect_with_notice(context: RequestContext, path: str, notice: str, **query: str) -> RedirectResponse:
    """Redirect to `path`. The `form_id` parameter tells the browser which drafts it can discard."""
    return RedirectResponse(
        context.build_url(path, **query, notice=notice, form_id=context.form_data.get("form_id")), 303
    )
