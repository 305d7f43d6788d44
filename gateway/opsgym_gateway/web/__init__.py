"""Serves the web app: the files under `static`, which call the same API as any other client, and redirects to them."""

import mimetypes
from pathlib import Path
from urllib.parse import urlencode

from fastapi import APIRouter, FastAPI, Request
from fastapi.responses import RedirectResponse
from starlette.responses import FileResponse, Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from opsgym_gateway.openenv.mount import mount_of

_FOLDER = Path(__file__).with_name("static")
_POLICY = (  # the content security policy, which allows no other scripts
    "default-src 'none'",
    *(f"{kind}-src 'self'" for kind in ("script", "style", "img", "connect")),
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'self' https://huggingface.co",  # a Space is shown in a frame
    "require-trusted-types-for 'script'",  # with no trusted type, the browser refuses to parse any text as markup
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",  # file names hold no version, so a cached module could outlive an upgrade
}

# Windows may map .js to text/plain, which browsers refuse to run.
mimetypes.add_type("text/javascript", ".js")


async def index() -> Response:
    return FileResponse(_FOLDER / "index.html", headers=_HEADERS)


class Static(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_HEADERS)
        return response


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


def install(app: FastAPI) -> None:
    """Serve the web app at the root of a gateway."""
    app.add_api_route("/", index, methods=["GET", "HEAD"], include_in_schema=False)
    app.add_api_route("/docs", docs, include_in_schema=False)
    app.mount("/static", Static(directory=_FOLDER))
