"""Decides whether a server may answer callers that have no key."""

import socket
from contextlib import suppress

from opsgym.errors import InvalidInput, Unavailable
from opsgym.http import is_loopback
from opsgym.settings import Settings
from opsgym_storage.sql.database import Database
from opsgym_storage.sql.keys import Keys


def resolve_access_mode(settings: Settings, database: Database, listener: socket.socket) -> Settings:
    """Turns `access` from "auto" into "keys" if other machines can reach the server."""
    host = listener.getsockname()[0]
    if settings.access != "auto" or is_loopback(host):
        return settings
    with suppress(Unavailable):  # keys are required even if the database cannot be asked for them
        if not (settings.owner_key or Keys(database).read().keys):
            detail = (
                f"With no keys, anyone who can reach {host} could use this server. "
                "Make one with `opsgym keys create`, or pass --open."
            )
            raise InvalidInput("no_keys", detail)
    return settings.model_copy(update={"access": "keys"})
