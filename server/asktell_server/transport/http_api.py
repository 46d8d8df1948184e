"""HTTP routes for the RPCs as JSON, the Prometheus metrics and the health check."""

import anyio.to_thread
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route

from asktell import limits
from asktell.domain import validation
from asktell.errors import Error, NotFound, Unavailable
from asktell.serialization import RPCS
from asktell_server.transport import json_codec
from asktell_server.transport.auth import AuthorizedService, parse_bearer_token
from asktell_server.transport.http_server import HEALTH_PATH


def create_routes(service: AuthorizedService) -> list[BaseRoute]:
    # The 256 threads beyond `MAX_PENDING_ASKS` stay available for tells and heartbeats.
    limiter = anyio.CapacityLimiter(limits.WAITING_ASKS + 256)

    async def handle_rpc(request: Request) -> Response:
        method, token = request.path_params["method"], _get_token(request)
        try:
            validation.validate_member(method, RPCS, "path", "call")
        except Error as error:
            raise NotFound(str(error)) from None
        if limiter.borrowed_tokens + limiter.statistics().tasks_waiting >= limits.CALLS:
            raise Unavailable(f"the server is at its limit of {limits.CALLS:,} concurrent calls; retry later")
        await anyio.to_thread.run_sync(service.authorize_method, method, token, limiter=limiter)
        body = await _read_json_body(request)

        def call_service() -> bytes:
            return json_codec.dumps(service.call(method, json_codec.loads(body, RPCS[method][0]), token))

        response_body = await anyio.to_thread.run_sync(call_service, limiter=limiter)
        return Response(response_body, media_type="application/json")

    def get_metrics(request: Request) -> Response:
        service.authenticate(_get_token(request))
        return Response(service.metrics.render_text(), media_type=CONTENT_TYPE_LATEST)

    def check_health(request: Request) -> Response:
        is_healthy = service.is_healthy()
        return JSONResponse({"serving": is_healthy}, 200 if is_healthy else 503)

    return [
        Route("/v1/{method}", handle_rpc, methods=["POST"], max_body_size=limits.MESSAGE),
        Route("/metrics", get_metrics),
        Route(HEALTH_PATH, check_health),
    ]


def _get_token(request: Request) -> str | None:
    return parse_bearer_token(request.headers.get("authorization"))


async def _read_json_body(request: Request) -> bytes:
    # Prevents CSRF: a cross-origin POST needs a CORS preflight for JSON, but not for a form or plain text.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "send the header Content-Type: application/json")
    return await request.body()
