"""A person plays an episode at the terminal."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from opsgym.api.episodes import StartReply, StepReply
from opsgym.client import Client
from opsgym.environment import AnyEnvironment
from opsgym.errors import InvalidInput
from opsgym.types import Json
from opsgym_cli import display, entries, terminal, typed
from opsgym_cli.figures import number, signed


class _Quit(Exception):
    pass


def play(client: Client, rules: AnyEnvironment, start: StartReply) -> None:
    with suppress(ImportError):
        import readline  # noqa: F401 - importing it gives input() a history and line editing

    seats = rules.seats()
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
    settlement = f", with a settlement of {signed(end.reward, 2)} for ending early" if end.reward else ""
    terminal.say(f"Return {number(end.total_reward, 2)}{settlement}.")
    display.grade(end.grade, end.ending)


def _action(rules: AnyEnvironment, observation: Json) -> Json:
    """One line for the whole action, or one for each seat after its view."""
    if not (seats := rules.seats()):
        return _ask("", typed.usage(rules), partial(typed.action, rules))
    action: Json = {}
    for view, seat in seats.items():
        terminal.say(f"\n{seat.describe(observation, None)}")
        action = seat.put(action, _ask(view, entries.usage(seat), partial(entries.action, seat)))
    return action


def _ask(who: str, usage: str, read: Callable[[str], Json]) -> Json:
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
