"""Serves the web app's files, with a content security policy that allows no other scripts."""

import mimetypes
from pathlib import Path

from starlette.responses import FileResponse, Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

_FOLDER = Path(__file__).with_name("static")
_POLICY = (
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
    def __init__(self) -> None:
        super().__init__(directory=_FOLDER)

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_HEADERS)
        return response
