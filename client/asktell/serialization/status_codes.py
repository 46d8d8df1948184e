"""The mapping between exceptions and gRPC status codes."""

import re

import grpc

from asktell import errors

STATUS_CODE_BY_ERROR: dict[type[errors.Error], grpc.StatusCode] = {
    errors.InvalidArgument: grpc.StatusCode.INVALID_ARGUMENT,
    errors.NotFound: grpc.StatusCode.NOT_FOUND,
    errors.Conflict: grpc.StatusCode.FAILED_PRECONDITION,
    errors.StudyFinished: grpc.StatusCode.OUT_OF_RANGE,
    errors.PermissionDenied: grpc.StatusCode.PERMISSION_DENIED,
    errors.Unavailable: grpc.StatusCode.UNAVAILABLE,
    errors.Error: grpc.StatusCode.UNKNOWN,
}

# The last four codes come from gRPC itself or from a proxy, so the call may or may not have been applied.
ERROR_BY_STATUS_CODE: dict[grpc.StatusCode, type[errors.Error]] = {
    code: error for error, code in STATUS_CODE_BY_ERROR.items()
} | {
    grpc.StatusCode.UNAUTHENTICATED: errors.PermissionDenied,
    grpc.StatusCode.DEADLINE_EXCEEDED: errors.Unavailable,
    grpc.StatusCode.CANCELLED: errors.Unavailable,
    grpc.StatusCode.INTERNAL: errors.Unavailable,
    grpc.StatusCode.RESOURCE_EXHAUSTED: errors.Unavailable,
}

# Matches gRPC's error details for an HTTP response without a gRPC status, which only a proxy sends.
_HTTP_STATUS_PATTERN = re.compile(r"Received http2 header with status: (\d+)")


def decode_error(code: grpc.StatusCode, details: str) -> errors.Error:
    """Return the error for a failed call's status `code` and `details`."""
    is_ambiguous = code in (grpc.StatusCode.UNKNOWN, grpc.StatusCode.UNIMPLEMENTED)
    if not is_ambiguous or not (match := _HTTP_STATUS_PATTERN.search(details)):
        return ERROR_BY_STATUS_CODE.get(code, errors.Error)(details)
    if match[1] == "413":
        return errors.InvalidArgument(
            "request: too large for the proxy in front of the server (HTTP 413); raise the proxy's limit "
            "(`client_max_body_size` in nginx), or send it in parts"
        )
    return errors.Unavailable(f"a proxy answered HTTP {match[1]} instead of the server")
