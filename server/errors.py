"""API errors, and the mapping from any exception to an HTTP status, code and JSON body."""

from http import HTTPStatus

from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.responses import Response

from wlac.completion.request import InvalidRequest
from wlac.formats.files import InvalidFileError
from wlac.projects.errors import (
    DatabaseUnavailableError,
    IndexNotReadyError,
    InvalidProjectNameError,
    ProjectConflictError,
    ProjectNotFoundError,
    ProjectStorageError,
)
from wlac.projects.term_edits import InvalidTermError


class ApiError(Exception):
    """An error whose message is sent to the client. `code` is part of the public API."""

    status: int
    code: str


class Unauthorized(ApiError):
    status, code = 401, "unauthorised"


class Forbidden(ApiError):
    status, code = 403, "forbidden"


class UnknownPair(ApiError):
    status, code = 404, "unknown_pair"


class UnknownModel(ApiError):
    status, code = 404, "unknown_model"

    def __init__(self, expected: str = "an `alias` or a `name`") -> None:
        super().__init__(f"model: expected {expected} that GET /models lists for the pair")


class RequestTimeout(ApiError):
    status, code = 408, "too_slow"


class Superseded(ApiError):
    status, code = 409, "overtaken"

    def __init__(self) -> None:
        super().__init__("seq: superseded by a request from the same client with a higher seq")


class PayloadTooLarge(ApiError):
    status, code = 413, "too_large"


class InvalidBundle(ApiError):
    status, code = 422, "bad_bundle"


class Overloaded(ApiError):
    status, code = 429, "overloaded"


class DeadlineExceeded(ApiError):
    status, code = 429, "deadline"


class NotReady(ApiError):
    status, code = 503, "not_ready"


_STATUS_AND_CODE_BY_TYPE: dict[type[Exception], tuple[int, str]] = {
    ProjectNotFoundError: (404, "unknown_project"),
    ProjectConflictError: (409, "conflict"),
    InvalidRequest: (422, "invalid_request"),
    InvalidProjectNameError: (422, "invalid_request"),
    InvalidTermError: (422, "invalid_request"),
    InvalidFileError: (422, "bad_file"),
    DatabaseUnavailableError: (503, "database_unavailable"),
    IndexNotReadyError: (503, "not_ready"),
    ProjectStorageError: (507, "storage"),
}
_HEADERS_BY_STATUS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}
_ROUTING_STATUSES = (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED)
INTERNAL_ERROR_CODE = "internal"


def list_error_codes() -> list[str]:
    """Return every `code` that an error response can have."""
    codes = {code for _, code in _STATUS_AND_CODE_BY_TYPE.values()}
    codes |= {INTERNAL_ERROR_CODE, *(status.name.lower() for status in _ROUTING_STATUSES)}
    error_types = ApiError.__subclasses__()
    for error_type in error_types:
        error_types += error_type.__subclasses__()
    return sorted(codes | {error_type.code for error_type in error_types})


def build_error_response(error: Exception) -> tuple[Response, str]:
    """Return the response for `error` and its code, which is from a fixed set."""
    message, headers = str(error), None
    if isinstance(error, ApiError):
        status, code = error.status, error.code
    elif isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, error.headers
        code = HTTPStatus(status).name.lower()
    elif known_types := [cls for cls in type(error).__mro__ if cls in _STATUS_AND_CODE_BY_TYPE]:
        status, code = _STATUS_AND_CODE_BY_TYPE[known_types[0]]
    else:
        status, code = 500, INTERNAL_ERROR_CODE
        message = "internal server error; the server log has the traceback"
    body = to_json({"error": {"code": code, "message": message.encode(errors="replace").decode()}})
    headers = headers or _HEADERS_BY_STATUS.get(status)
    return Response(body, status, headers, "application/json"), code
