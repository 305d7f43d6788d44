"""The web app. It is the files under `static`, and it calls the same API as any other client."""

from fastapi import FastAPI

from opsgym_gateway.web import files
from opsgym_gateway.web.redirects import docs, redirects

__all__ = ["install", "redirects"]


def install(app: FastAPI) -> None:
    """Serve the web app at the root of a gateway."""
    app.add_api_route("/", files.index, methods=["GET", "HEAD"], include_in_schema=False)
    app.add_api_route("/docs", docs, include_in_schema=False)
    app.mount("/static", files.Static())
