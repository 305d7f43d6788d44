"""Redirects from /docs, /demo and similar paths to pages of the web app."""

from urllib.parse import urlencode

from fastapi import APIRouter, Request
from fastapi.responses import RedirectResponse

from opsgym_gateway.openenv.mount import mount_of

redirects = APIRouter(include_in_schema=False)  # included in each environment's app


async def docs(request: Request) -> RedirectResponse:
    return _redirect(request, "api")


@redirects.get("/")
@redirects.get("/demo")
@redirects.get("/web")
async def play(request: Request) -> RedirectResponse:
    mount = mount_of(request)
    return _redirect(request, f"play?{urlencode({**mount.options, 'env': mount.name})}")


@redirects.get("/docs")
async def environment_docs(request: Request) -> RedirectResponse:
    mount = mount_of(request)
    return _redirect(request, f"api?{urlencode({'env': f'{mount.name}/{mount.preset}'.rstrip('/')})}")


def _redirect(request: Request, page: str) -> RedirectResponse:
    """The URL is relative, so that it works behind a proxy that adds a path prefix."""
    return RedirectResponse(f"./{'../' * (request.url.path.count('/') - 1)}#/{page}")
