"""Takes starts and steps straight to their routes. FastAPI's layers would cost each about as much as its step does."""

import re

from fastapi import Request, Response
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from opsgym.errors import OpsgymError
from opsgym_gateway import guards, problems
from opsgym_gateway.routes.episodes import router, start_episode, step_episode

_is_express = re.compile(rf"{router.prefix}(?:/([^/]+)/steps)?").fullmatch
_ROUTES = {getattr(route, "endpoint", None): route for route in router.routes}


class Express:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST" or not (found := _is_express(scope["path"])):
            await self._app(scope, receive, send)
            return
        try:
            response = await _answer(Request(scope, receive), found[1])
        except (OpsgymError, ClientDisconnect) as error:
            response = problems.from_exception(error)
        except Exception as error:
            await problems.from_exception(error)(scope, receive, send)
            raise  # for the server to log
        await response(scope, receive, send)


async def _answer(request: Request, episode_id: str | None) -> Response:
    request.scope["route"] = _ROUTES[step_episode if episode_id else start_episode]  # the metrics' label
    if episode_id:
        return await step_episode(episode_id, request, await guards.any_key_or_worker(request))
    return await start_episode(request, await guards.any_key(request))
