"""The options that choose stored episodes, for every command that takes them."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

from opsgym.types import Ending, Split
from opsgym.wire.choices import Sort

Command = Callable[..., None]
Order = Annotated[Sort, typer.Option(help="best and worst go by score, longest and shortest by steps.")]

NO_MATCH = "No stored episode matches. `opsgym eval` and `opsgym play` make some."


def _filter(name: str, kind: Any, help: str, *flags: str, **settings: Any) -> inspect.Parameter:
    option = typer.Option(*flags, help=help, rich_help_panel="Filters", **settings)
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


PLAYED = (
    _filter("env", str, "Only this environment."),
    _filter("task", str, "Only this task."),
    _filter("split", Split, "Only this pool of scenarios."),
    _filter("seed", int, "Only this seed."),
    _filter("rules", str, "Only this version, config and options, by their digest."),
    _filter("agent", str, "Only this agent."),
    _filter("setup", str, "Only this model, system prompt and sampling, by their digest."),
    _filter("evaluation", str, "Only this evaluation, by its id."),
    _filter("tag", list[str], "With this tag. Repeat it to ask for several."),
    _filter("after", str, "Ended since then: 2026-03-01, 2026-03-01T09:30 (UTC), or an age: 12h.", metavar="TIME"),
    _filter("before", str, "Ended before then, such as 30d for over 30 days ago.", metavar="TIME"),
)
EVERY = (
    *PLAYED,
    _filter("parent", str, "Only the forks of this episode, by its id."),
    _filter("min_score", float, "With at least this score."),
    _filter("max_score", float, "With at most this score."),
    _filter("success", bool, "Only successes, or only graded failures.", "--success/--failure"),
    _filter("ending", Ending, "Only this ending."),
    _filter("tool", list[str], "That used this tool. Can be repeated."),
    _filter("error", list[str], "That met this error, as `opsgym episodes failures` names it. Can be repeated."),
)


def filtered(options: tuple[inspect.Parameter, ...] = EVERY) -> Callable[[Command], Command]:
    """Puts these options in the place of a command's `filters` parameter, which gets those that were given."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**arguments: Any) -> None:
            chosen = {each.name: arguments.pop(each.name) for each in options}
            command(filters={name: value for name, value in chosen.items() if value not in (None, [])}, **arguments)

        own = [each for each in inspect.signature(command).parameters.values() if each.name != "filters"]
        run.__signature__ = inspect.Signature([*own, *options])  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in (*own, *options)}
        return run

    return decorate
