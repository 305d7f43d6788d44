"""`opsgym play`"""

from typing import Annotated

import typer

from opsgym.choices import Split
from opsgym_cli.options import ConfigFile, EnvName, Role, ServerUrl, Task


def play(
    env: EnvName,
    task: Task = None,
    role: Role = None,
    seed: Annotated[int, typer.Option(min=0, help="The scenario's seed.")] = 0,
    split: Annotated[Split, typer.Option(help="The split to take the scenario from.")] = "train",
    config: ConfigFile = None,
    server: ServerUrl = None,
) -> None:
    """Play an episode yourself. It is graded and stored like any other."""
    from opsgym import registry
    from opsgym_cli import config_files
    from opsgym_cli.connect import connect
    from opsgym_cli.play import play_episode
    from opsgym_cli.render import hints, terminal

    overrides, options = config_files.read_config(config, env), {"role": role} if role else {}
    environment = registry.find(env)(task, overrides, options)
    with connect(server) as client:
        start = client.start(env, task, seed=seed, split=split, config=overrides, options=options, agent="human")
        play_episode(client, environment, start)
    terminal.say(f"To see it again: {hints.command(f'episodes show {start.id}', server)}")
