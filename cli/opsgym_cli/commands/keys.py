"""`opsgym keys`. It uses the database directly instead of the API, so that no key can create another."""

import json
import sys
import time
from typing import Annotated

import typer

from opsgym.choices import DEFAULT_PROJECT
from opsgym_cli.options import AsJson

app = typer.Typer(
    help="Create, list, revoke and confirm API keys, in OPSGYM_DATABASE_URL or the local history.", no_args_is_help=True
)


def _wait_for_gateways_to_refresh() -> None:
    from opsgym_storage.sql.keys import REFRESH_SECONDS

    time.sleep(2 * REFRESH_SECONDS)


@app.command()
def create(
    name: Annotated[str, typer.Argument(help="A name that says who uses the key.")] = "",
    project: Annotated[str, typer.Option(help="The key sees only this project's episodes.")] = DEFAULT_PROJECT,
    play_only: Annotated[bool, typer.Option("--play-only", help="Forbid forks, history and evaluations.")] = False,
    rate_limit: Annotated[int | None, typer.Option(min=1, help="The most requests in a second.")] = None,
    as_json: AsJson = False,
) -> None:
    """Create a key and print it. It is shown only once. From then on, the server requires a key."""
    from opsgym.validation import clean, parse
    from opsgym_cli.key_store import KeyStore
    from opsgym_storage.sql.keys import NewKey

    fields = {"name": name, "project": project, "play_only": play_only, "rate_limit": rate_limit}
    key, secret = KeyStore().create(parse(NewKey, clean(fields), "key"))
    if as_json:
        print(json.dumps(key.model_dump(mode="json", exclude={"digest"}) | {"key": secret}), flush=True)
    else:
        print(f"Key {key.id} of project {key.project}. Keep it now, since only its hash is stored:", file=sys.stderr)
        print(secret, flush=True)
    _wait_for_gateways_to_refresh()


@app.command("list")
def list_keys(as_json: AsJson = False) -> None:
    """List the keys, without their secrets."""
    from opsgym_cli.key_store import KeyStore
    from opsgym_cli.render import terminal

    keys = KeyStore().all()
    if as_json:
        print(json.dumps({"items": [key.model_dump(mode="json", exclude={"digest"}) for key in keys]}))
    elif not keys:
        terminal.say("There are no keys. `opsgym keys create` makes one.")
    else:
        rows = (
            [
                key.id,
                key.name,
                key.project,
                "revoked" if key.revoked_at else "waiting" if key.waiting else "play-only" if key.play_only else "full",
                f"{key.created_at:%Y-%m-%d}",
                str(key.rate_limit or "-"),
            ]
            for key in keys
        )
        terminal.table(["id", "name", "project", "access", "created"], ["rate limit"], rows)
        if any(key.waiting for key in keys):
            terminal.say("A waiting key was restored, and may have been revoked since. Revoke it, or confirm it.")


@app.command()
def revoke(
    key: Annotated[str, typer.Argument(metavar="ID", help="The key's id, or the key itself.")], as_json: AsJson = False
) -> None:
    """Stop a key from working, on open sockets too."""
    from opsgym.validation import clean
    from opsgym_cli.key_store import KeyStore

    revoked = KeyStore().revoke(clean(key.strip()))
    _wait_for_gateways_to_refresh()
    print(revoked.model_dump_json(exclude={"digest"}) if as_json else f"Key {revoked.id} is revoked.")


@app.command()
def confirm(
    ids: Annotated[list[str] | None, typer.Argument(metavar="ID", help="The ids of keys that are waiting.")] = None,
    every: Annotated[bool, typer.Option("--all", help="Every key that is waiting.")] = False,
) -> None:
    """Reactivate keys that are waiting after a restore. First revoke any that were revoked after the backup."""
    from opsgym_cli.key_store import KeyStore

    if bool(ids) == every:
        raise typer.BadParameter("give the ids of the keys, or --all")
    confirmed = KeyStore().confirm([each.strip() for each in ids or ()])
    _wait_for_gateways_to_refresh()
    print(f"Confirmed: {', '.join(confirmed)}." if confirmed else "No key is waiting.")
