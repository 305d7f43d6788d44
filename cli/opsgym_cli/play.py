"""Lets a person play an episode at the terminal."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from opsgym.api.episodes import StartReply, StepReply
from opsgym.client import Client
from opsgym.environment import AnyEnvironment
from opsgym.errors import InvalidInput
from opsgym.types import Json
from opsgym_cli.render import episodes, terminal
from opsgym_cli.render.terminal import number, signed
from opsgym_cli.typed_actions import parse_action, parse_seat_action, seat_usage, tool_usage


class _Quit(Exception):
    pass


def play_episode(client: Client, env: AnyEnvironment, start: StartReply) -> None:
    with suppress(ImportError):
        import readline  # noqa: F401 - importing it gives input() a history and line editing

    seats = env.seats()
    terminal.say(f"{env.rules()}\n")
    for usage in dict.fromkeys(map(seat_usage, seats.values())) or [tool_usage(env)]:
        terminal.say(f"{usage}\n", "dim")
    if not seats:
        terminal.say(env.describe(start.observation, None), "bold")
    last: StartReply | StepReply = start
    with suppress(_Quit):
        while not last.done:
            try:
                last = reply = client.step(last, _ask_for_action(env, last.observation))
            except InvalidInput as error:
                terminal.say(f"{error} That cost no step.", "red")
                continue
            terminal.say(reply.info["explanation"] if seats else env.describe(reply.observation, reply.info))
            episodes.show_reward(reply.reward, reply.info)
    end = client.end(start)
    settlement = f", with a settlement of {signed(end.reward, 2)} for ending early" if end.reward else ""
    terminal.say(f"Return {number(end.total_reward, 2)}{settlement}.")
    episodes.show_grade(end.grade, end.ending)


def _ask_for_action(env: AnyEnvironment, observation: Json) -> Json:
    """Asks for one line, or, in an environment with seats, shows each seat's view and asks for a line."""
    if not (seats := env.seats()):
        return _ask("", tool_usage(env), partial(parse_action, env))
    action: Json = {}
    for view, seat in seats.items():
        terminal.say(f"\n{seat.describe(observation, None)}")
        action = seat.put(action, _ask(view, seat_usage(seat), partial(parse_seat_action, seat)))
    return action


def _ask(who: str, usage: str, read: Callable[[str], Json]) -> Json:
    while (line := _read_line(who)) != "quit":
        if line in ("", "help"):
            terminal.say(usage, "dim")
            continue
        try:
            return read(line)
        except InvalidInput as error:
            terminal.say(f"{error} That cost no step.", "red")
    raise _Quit


def _read_line(who: str) -> str:
    try:
        return input(f"\n{who}> ").strip()
    except (EOFError, KeyboardInterrupt):
        print()
        return "quit"
