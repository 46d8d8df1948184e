"""The route table, and the authentication, form parsing and error handling common to all routes."""

import re
from collections.abc import Callable
from http import HTTPStatus

import anyio.to_thread
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route

from asktell.errors import Error
from asktell_server.dashboard import cookies, manual_entry, rendering, study_settings, uploads
from asktell_server.dashboard.backends import Backend
from asktell_server.dashboard.plates import show_plates
from asktell_server.dashboard.prediction import handle_prediction
from asktell_server.dashboard.rendering import render_page
from asktell_server.dashboard.request_context import RequestContext
from asktell_server.dashboard.result_import import handle_import
from asktell_server.dashboard.views import StudyViews, show_studies
from asktell_server.transport.auth import Unauthenticated, parse_bearer_token
from asktell_server.transport.http_server import HTTP_STATUS_CODES

type Handler = Callable[[RequestContext], Response]

_MAX_FORM_BYTES = 4 * 2**20
_MAX_THREAD_COUNT = 16  # separate from the threads that serve the API
_RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data: blob:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def create_routes(backend: Backend) -> list[BaseRoute]:
    """Return the routes for `http_server.create_application`, which rejects cross-site requests."""
    views, thread_limiter = StudyViews(), anyio.CapacityLimiter(_MAX_THREAD_COUNT)

    def create_route(
        path: str, handler: Handler, *methods: str, max_body_size: int = _MAX_FORM_BYTES
    ) -> Route:
        async def handle_request(request: Request) -> Response:
            form_data = await uploads.read_form_data(request) if request.method == "POST" else {}
            token = parse_bearer_token(request.headers.get("authorization"))
            context = RequestContext(backend, token, request, form_data)
            response = await anyio.to_thread.run_sync(_run_handler, handler, context, limiter=thread_limiter)
            response.headers.update(_RESPONSE_HEADERS)
            return response

        return Route(path, handle_request, methods=methods or ["GET"], max_body_size=max_body_size)

    def create_upload_route(path: str, handler: Handler) -> Route:
        return create_route(path, handler, "GET", "POST", max_body_size=uploads.MAX_BODY_BYTES)

    return [
        create_route("/", show_studies),
        create_route("/study", views.show_overview),
        create_route("/panel", views.get_panel),
        create_route("/trials", views.show_trials),
        create_route("/download", views.download_study),
        create_route("/bench", manual_entry.show_pending_trials),
        create_route("/bench", manual_entry.submit_pending_trials, "POST"),
        create_route("/trial", manual_entry.show_trial),
        create_route("/trial", manual_entry.submit_trial, "POST"),
        create_route("/plates", show_plates),
        create_route("/predict", handle_prediction, "GET", "POST"),
        create_upload_route("/import", handle_import),
        create_upload_route("/new", study_settings.handle_new_study),
        create_upload_route("/settings", study_settings.handle_settings),
        create_route("/state", study_settings.submit_state_change, "POST"),
        create_route("/login", _show_login),
        create_route("/login", _submit_login, "POST"),
        create_route("/logout", _submit_logout, "POST"),
        Mount("/static", rendering.STATIC_FILES),
    ]


def _run_handler(handler: Handler, context: RequestContext) -> Response:
    try:
        context.token = context.token or cookies.read_token(
            context.request, context.backend.list_token_digests
        )
        return handler(context)
    except Unauthenticated as error:
        url = context.request.url
        next_url = f"{url.path.rpartition('/')[2]}?{url.query}"
        return _show_login(context, str(error) if context.token else "", next_url, 401)
    except Error as error:
        status_code = HTTP_STATUS_CODES[type(error)]
        message = f"{error}."
        if status_code >= 500 and context.form_data:
            message += " Reload to try again; sending a form twice is safe."
        return render_page(
            context, "error", status_code, title=HTTPStatus(status_code).phrase, message=message
        )


def _show_login(
    context: RequestContext, message: str = "", next_url: str = "", status_code: int = 200
) -> Response:
    return render_page(context, "login", status_code, message=message, next_url=next_url, is_logged_in=False)


def _submit_login(context: RequestContext) -> Response:
    token, next_url = context.form_data.get("token", "").strip(), context.form_data.get("next", "")
    try:
        RequestContext(context.backend, token, context.request, {}).client.studies()
    except Unauthenticated as error:
        return _show_login(context, str(error), next_url, 401)
    is_dashboard_url = re.fullmatch(
        r"(study|trials?|bench|plates|predict|import|new|settings)\?[\w%&=+.~*-]*", next_url
    )
    response = RedirectResponse(next_url if is_dashboard_url else "./", 303)
    cookies.write_token(context.request, response, token)
    return response


def _submit_logout(context: RequestContext) -> Response:
    response = RedirectResponse("./", 303)
    cookies.delete_token(context.request, response)
    return response
