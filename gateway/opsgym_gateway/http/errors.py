"""Turns every error into an RFC 9457 problem document with a stable `code`."""

from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from opsgym.api.problems import Problem
from opsgym.errors import OpsgymError, Unauthorized, Unavailable

MEDIA_TYPE = "application/problem+json"
INTERNAL = OpsgymError("internal_error", "The gateway failed. Its log has the cause.")


def document_of(error: OpsgymError) -> bytes:
    return _document(error.status, error.code, error.detail, error.choices)


def _document(status: int, code: str, detail: str, choices: list[str] | None) -> bytes:
    problem = Problem(title=HTTPStatus(status).phrase, status=status, code=code, detail=detail, choices=choices)
    return problem.model_dump_json(exclude_none=True).encode()


def _problem(status: int, code: str, detail: str, choices: list[str] | None = None) -> Response:
    return Response(_document(status, code, detail, choices), status, media_type=MEDIA_TYPE)


def from_error(error: OpsgymError) -> Response:
    response = _problem(error.status, error.code, error.detail, error.choices)
    response.headers.update(headers_for(error))
    return response


def headers_for(error: OpsgymError) -> dict[str, str]:
    if isinstance(error, Unauthorized):
        return {"WWW-Authenticate": 'Bearer realm="opsgym"'}
    if error.status == HTTPStatus.REQUEST_TIMEOUT:
        return {"Connection": "close"}
    return {"Retry-After": "1"} if isinstance(error, Unavailable) else {}


def from_exception(error: Exception) -> Response:
    if isinstance(error, OpsgymError):
        return from_error(error)
    if isinstance(error, ClientDisconnect):
        return _problem(400, "incomplete_body", "The connection closed before the body was complete.")
    response = from_error(INTERNAL)
    response.headers["Connection"] = "close"  # uvicorn closes the connection after logging the error
    return response


def install(app: FastAPI) -> None:
    @app.exception_handler(OpsgymError)
    @app.exception_handler(ClientDisconnect)
    @app.exception_handler(Exception)
    async def failed(request: Request, error: Exception) -> Response:
        return from_exception(error)

    @app.exception_handler(HTTPException)
    async def no_route(request: Request, error: HTTPException) -> Response:
        detail = f"There is no route {request.method} {request.scope['path'][:200]}. See /docs, and /envs/NAME/docs."
        response = _problem(error.status_code, HTTPStatus(error.status_code).name.lower(), detail)
        response.headers.update(error.headers or {})
        return response
