"""A judge's verdicts as people read them."""

from collections.abc import Sequence

from opsgym.api.verdicts import JudgingSummary, Ratings, Verdict
from opsgym_cli.render.terminal import number, say, table

_COUNTS = ("rated", "unreadable", "errored", "skipped")


def show_summaries(judgings: Sequence[JudgingSummary]) -> None:
    def row(each: JudgingSummary) -> list[str]:
        means = (number(getattr(each.means, name, None), 2) for name in Ratings.model_fields)
        return [each.judge, each.rubric, each.status, *means, *(f"{getattr(each.counts, name):,}" for name in _COUNTS)]

    if judgings:
        table(["judge", "rubric", "status"], [*Ratings.model_fields, *_COUNTS], map(row, judgings))


def show_verdicts(verdicts: Sequence[Verdict]) -> None:
    for each in verdicts:
        ratings = ", ".join(f"{name} {number(value, 2)}" for name, value in each.ratings or ())
        say(f"Judged by {each.judge}, rubric {each.rubric}: {ratings or 'no ratings'}.", "bold")
        if words := " ".join(filter(None, (each.error, each.reason))):
            say(words)
