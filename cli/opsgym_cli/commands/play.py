"""`opsgym play`"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Annotated

import typer

from opsgym import registry
from opsgym.contract import AnyEnvironment
from opsgym.errors import InvalidInput
from opsgym.types import Json
from opsgym_cli.options import ConfigFile, EnvName, SplitName, Url


class _Quit(Exception):
    pass


def play(
    env: EnvName,
    task: Annotated[str | None, typer.Option(help="The environment's first task if omitted.")] = None,
    role: Annotated[str | None, typer.Option(help="Only this role, where the environment has several.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Which scenario.")] = 0,
    split: SplitName = "train",
    config: ConfigFile = None,
    url: Url = None,
) -> None:
    """Play an episode yourself. It is graded and stored like any other."""
    from opsgym.wire.episodes import StartReply, StepReply
    from opsgym_cli import display, entries, files, terminal, typed
    from opsgym_cli.connect import connect

    with suppress(ImportError):
        import readline  # noqa: F401 - importing it gives input() a history and line editing

    overrides, options = files.read_config(config, env), {"role": role} if role else {}
    rules = registry.find(env)(task, overrides, options)
    seats = rules.seats()
    with connect(url) as client:
        start = client.start(env, task, seed=seed, split=split, config=overrides, options=options, agent="human")
        terminal.say(f"{rules.rules()}\n")
        for usage in dict.fromkeys(map(entries.usage, seats.values())) or [typed.usage(rules)]:
            terminal.say(f"{usage}\n", "dim")
        if not seats:
            terminal.say(rules.describe(start.observation, None), "bold")
        last: StartReply | StepReply = start
        with suppress(_Quit):
            while not last.done:
                try:
                    last = reply = client.step(last, _action(rules, last.observation))
                except InvalidInput as error:
                    terminal.say(f"{error} That cost no step.", "red")
                    continue
                terminal.say(reply.info["explanation"] if seats else rules.describe(reply.observation, reply.info))
                display.reward(reply.reward, reply.info)
        end = client.end(start)
    display.grade(end.grade, end.ending)
    terminal.say(f"To see it again: opsgym episodes show {start.id}")


def _action(rules: AnyEnvironment, observation: Json) -> Json:
    """One line for the whole action, or one for each seat after its view."""
    from opsgym_cli import entries, terminal, typed

    if not (seats := rules.seats()):
        return _ask("", typed.usage(rules), partial(typed.action, rules))
    action: Json = {}
    for view, seat in seats.items():
        terminal.say(f"\n{seat.describe(observation, None)}")
        action = seat.put(action, _ask(view, entries.usage(seat), partial(entries.action, seat)))
    return action


def _ask(who: str, usage: str, read: Callable[[str], Json]) -> Json:
    from opsgym_cli import terminal

    while (line := _line(who)) != "quit":
        if line in ("", "help"):
            terminal.say(usage, "dim")
            continue
        try:
            return read(line)
        except InvalidInput as error:
            terminal.say(f"{error} That cost no step.", "red")
    raise _Quit


def _line(who: str) -> str:
    try:
        return input(f"\n{who}> ").strip()
    except (EOFError, KeyboardInterrupt):
        print()
        return "quit"
