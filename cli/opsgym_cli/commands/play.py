"""`opsgym play`"""

from contextlib import suppress
from typing import Annotated

import typer

from opsgym import registry
from opsgym.errors import InvalidInput
from opsgym_cli.options import ConfigFile, EnvName, SplitName, Url


def play(
    env: EnvName,
    task: Annotated[str | None, typer.Option(help="The environment's first task if omitted.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Which scenario.")] = 0,
    split: SplitName = "train",
    config: ConfigFile = None,
    url: Url = None,
) -> None:
    """Play an episode yourself. It is graded and stored like any other."""
    from opsgym.wire.episodes import StartReply, StepReply
    from opsgym_cli import display, files, terminal, typed
    from opsgym_cli.connect import connect

    with suppress(ImportError):
        import readline  # noqa: F401 - importing it gives input() a history and line editing

    overrides = files.read_config(config, env)
    rules = registry.find(env)(task, overrides)
    with connect(url) as client:
        start = client.start(env, task, seed=seed, split=split, config=overrides, agent="human")
        terminal.say(f"{rules.rules()}\n")
        terminal.say(f"{typed.usage(rules)}\n", "dim")
        terminal.say(rules.describe(start.observation, None), "bold")
        last: StartReply | StepReply = start
        while not last.done and (line := _ask()) != "quit":
            if line in ("", "help"):
                terminal.say(typed.usage(rules), "dim")
                continue
            try:
                last = reply = client.step(last, typed.action(rules, line))
            except InvalidInput as error:
                terminal.say(f"{error} That cost no step.", "red")
                continue
            terminal.say(rules.describe(reply.observation, reply.info))
            display.reward(reply.reward, reply.info)
        end = client.end(start)
    display.grade(end.grade, end.ending)
    terminal.say(f"To see it again: opsgym episodes show {start.id}")


def _ask() -> str:
    try:
        return input("\n> ").strip()
    except (EOFError, KeyboardInterrupt):
        print()
        return "quit"
