"""The paths that lead to a page of the app."""

from urllib.parse import urlencode

from fastapi import APIRouter, Request
from fastapi.responses import RedirectResponse

from opsgym_gateway.openenv.mount import mount_of

redirects = APIRouter(include_in_schema=False)
"""For an environment's own app."""


async def docs(request: Request) -> RedirectResponse:
    return _to(request, "api")


@redirects.get("/")
@redirects.get("/demo")
@redirects.get("/web")
async def play(request: Request) -> RedirectResponse:
    entrance = mount_of(request)
    return _to(request, f"play?{urlencode({**entrance.options, 'env': entrance.env})}")


@redirects.get("/docs")
async def environment_docs(request: Request) -> RedirectResponse:
    entrance = mount_of(request)
    return _to(request, f"api?{urlencode({'env': f'{entrance.env}/{entrance.path}'.rstrip('/')})}")


def _to(request: Request, page: str) -> RedirectResponse:
    """Relative, so that it holds behind a proxy that adds a prefix."""
    return RedirectResponse(f"./{'../' * (request.url.path.count('/') - 1)}#/{page}")
