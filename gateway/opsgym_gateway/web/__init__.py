"""Serves the web app: the files under `static`, each environment's own view, and redirects to the app's pages."""

import mimetypes
from pathlib import Path
from urllib.parse import urlencode

from fastapi import APIRouter, FastAPI, HTTPException, Request
from fastapi.responses import RedirectResponse
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from opsgym import registry
from opsgym.errors import OpsgymError
from opsgym_gateway.openenv.mount import EnvMount, mount_of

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


def list_view(env: str) -> Response:
    """The list is empty for an environment that is not installed, whose stored episodes must stay readable."""
    return JSONResponse(list(_view_files(env)), headers=_HEADERS)


def view_file(env: str, name: str) -> Response:
    if not (path := _view_files(env).get(name)):
        raise HTTPException(404)
    return FileResponse(path, headers=_HEADERS)


def _view_files(env: str) -> dict[str, Path]:
    """A request only picks from this listing and never builds a path, so it cannot reach the package's other files."""
    if env not in registry.names() or not (folder := registry.find(env).web_view):
        return {}
    files = {each.name: each for each in sorted(Path(folder).glob("*")) if each.suffix in (".js", ".css")}
    if "view.js" not in files:
        raise OpsgymError("broken_environment", f"The folder that {env} names as its web_view has no view.js.")
    return files


redirects = APIRouter(include_in_schema=False)  # included in each environment's app


async def docs(request: Request) -> RedirectResponse:
    return _redirect(request, "api")


@redirects.get("/")
@redirects.get("/demo")
@redirects.get("/web")
@redirects.get("/ui")
async def play(request: Request) -> RedirectResponse:
    mount = _mount_for(request)
    return _redirect(request, f"play?{urlencode({**mount.options, 'env': mount.name})}")


@redirects.get("/dashboard")
async def results(request: Request) -> RedirectResponse:
    return _redirect(request, f"leaderboard?{urlencode({'env': _mount_for(request).name})}")


def _mount_for(request: Request) -> EnvMount:
    """A path such as /v2/ui names only a preset, and stands for the first environment that has it."""
    if not (preset := request.path_params.get("preset")):
        return mount_of(request)
    for name in registry.names():
        if preset in registry.find(name).presets:
            return EnvMount(name, preset)
    raise HTTPException(404)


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
    for path, endpoint in (
        ("/views/{env}", list_view),
        ("/views/{env}/{name}", view_file),
        ("/{preset}/ui", play),
        ("/{preset}/dashboard", results),
    ):
        app.add_api_route(path, endpoint, include_in_schema=False)
    app.mount("/static", Static(directory=_FOLDER))
