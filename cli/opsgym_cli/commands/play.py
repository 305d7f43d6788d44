"""`opsgym play`"""

from contextlib import suppress
from typing import Annotated

import typer

from opsgym import registry
from opsgym.errors import InvalidInput
from opsgym.validation import parse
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
    from opsgym.wire.episodes import EndEpisode, NewEpisode, NewStep
    from opsgym_cli import display, files, typed
    from opsgym_cli.connect import connect

    with suppress(ImportError):
        import readline  # noqa: F401 - importing it gives input() a history and line editing

    overrides = files.read_config(config, env)
    rules = registry.find(env)(task, overrides)
    request = parse(
        NewEpisode,
        {"env": env, "task": task, "seed": seed, "split": split, "agent": "human", "config": overrides},
        "request",
    )
    with connect(url) as client:
        start = client.start(request)
        display.say(f"{rules.rules()}\n")
        display.say(f"{typed.usage(rules)}\n", "dim")
        display.say(rules.describe(start.observation, None), "bold")
        played, done = 0, False
        while not done and (line := _ask()) != "quit":
            if line in ("", "help"):
                display.say(typed.usage(rules), "dim")
                continue
            try:
                reply = client.step(start.id, NewStep(action=typed.action(rules, line), step=played + 1))
            except InvalidInput as error:
                display.say(f"{error} That cost no step.", "red")
                continue
            played, done = reply.step, reply.done
            display.say(rules.describe(reply.observation, reply.info))
            display.reward(reply.reward, reply.info)
        end = client.end(start.id, EndEpisode())
    display.grade(end.grade, end.ending)
    display.say(f"To see it again: opsgym episodes show {start.id}")


def _ask() -> str:
    try:
        return input("\n> ").strip()
    except (EOFError, KeyboardInterrupt):
        print()
        return "quit"
