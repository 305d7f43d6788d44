"""The flags that choose stored episodes."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer

from opsgym.choices import Criterion, Ending, Sort, Split

Order = Annotated[Sort, typer.Option(help="best and worst go by score, longest and shortest by steps.")]

NO_MATCH = "No stored episode matches. `opsgym eval` and `opsgym play` make some."


def _filter(help: str, *flags: str, **settings: Any) -> Any:
    return typer.Option(*flags, help=help, rich_help_panel="Filters", **settings)


@dataclass
class Played:
    """On what was played, by whom and when."""

    env: Annotated[str | None, _filter("Only this environment.")] = None
    task: Annotated[str | None, _filter("Only this task.")] = None
    split: Annotated[Split | None, _filter("Only this pool of scenarios.")] = None
    seed: Annotated[int | None, _filter("Only this seed.")] = None
    rules: Annotated[str | None, _filter("Only this version, config and options, by their digest.")] = None
    agent: Annotated[str | None, _filter("Only this agent.")] = None
    setup: Annotated[str | None, _filter("Only this model, system prompt and sampling, by their digest.")] = None
    evaluation: Annotated[str | None, _filter("Only this evaluation, by its id.")] = None
    tag: Annotated[list[str] | None, _filter("With this tag. Can be repeated.")] = None
    after: Annotated[
        str | None, _filter("Ended since then: 2026-03-01, 2026-03-01T09:30 (UTC), or an age: 12h.", metavar="TIME")
    ] = None
    before: Annotated[str | None, _filter("Ended before then: 30d is over 30 days ago.", metavar="TIME")] = None

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value not in (None, [])}


@dataclass
class Filters(Played):
    """Adds those on how it went."""

    parent: Annotated[str | None, _filter("Only the forks of this episode, by its id.")] = None
    min_score: Annotated[float | None, _filter("With at least this score.")] = None
    max_score: Annotated[float | None, _filter("With at most this score.")] = None
    success: Annotated[bool | None, _filter("Only successes, or only graded failures.", "--success/--failure")] = None
    ending: Annotated[Ending | None, _filter("Only this ending.")] = None
    tool: Annotated[list[str] | None, _filter("That used this tool. Can be repeated.")] = None
    error: Annotated[
        list[str] | None, _filter("That met this error, as `opsgym episodes failures` names it. Can be repeated.")
    ] = None
    cause: Annotated[
        list[str] | None, _filter("That lost score to this cause, as `opsgym episodes failures` names it.")
    ] = None
    judge: Annotated[str | None, _filter("With a verdict of this judge, by its name or its setup's digest.")] = None
    rubric: Annotated[str | None, _filter("With a verdict under this rubric, by its digest.")] = None
    min_rating: Annotated[float | None, _filter("Whose verdict's lowest rating is at least this.")] = None
    max_rating: Annotated[float | None, _filter("Whose verdict's lowest rating is at most this.")] = None
    criterion: Annotated[Criterion | None, _filter("Apply those two to this rating, and not to the lowest.")] = None
