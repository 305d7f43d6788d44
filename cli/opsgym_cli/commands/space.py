"""`opsgym space`"""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from opsgym.paths import expanded
from opsgym_cli.options import ConfigFile, EnvName


def space(
    env: EnvName,
    folder: Annotated[Path, typer.Argument(help="A new or empty folder, or an earlier export.")],
    config: ConfigFile = None,
) -> None:
    """Write an environment out as a Hugging Face Space, for `openenv push`."""
    from opsgym_cli import config_files
    from opsgym_cli.space.folder import contents, write

    write(expanded(folder), contents(env, config_files.read_config(config, env)))
    print(f"Wrote {folder}. Send it with: openenv push {shlex.quote(str(folder))} --repo-id OWNER/NAME")
    print(
        "Visitors can play and read. To delete or cancel, give the Space a secret OPSGYM_OWNER_KEY, and use that key."
    )
