"""Prints judgings and their verdicts."""

from collections.abc import Sequence

from opsgym.api.evaluations import Judging
from opsgym.api.verdicts import JudgingSummary, Ratings, Verdict
from opsgym_cli.options import Server
from opsgym_cli.render import hints
from opsgym_cli.render.terminal import number, say, table

_COUNTS = ("rated", "unreadable", "errored", "skipped")


def show_summaries(judgings: Sequence[JudgingSummary]) -> None:
    def row(each: JudgingSummary) -> list[str]:
        means = (number(getattr(each.means, name, None), 2) for name in Ratings.model_fields)
        return [each.judge, each.rubric, each.status, *means, *(f"{getattr(each.counts, name):,}" for name in _COUNTS)]

    if judgings:
        table(["judge", "rubric", "status"], [*Ratings.model_fields, *_COUNTS], map(row, judgings))


def show_judging(judging: Judging, server: Server | None) -> None:
    say(f"Judging {judging.id} of evaluation {judging.evaluation}: {judging.status}", "bold")
    show_summaries([judging])
    if judging.spent.tokens:
        cost = f", at a cost of {number(judging.spent.cost, 4)}" if judging.spent.cost else ""
        say(f"The judge used {judging.spent.tokens:,} tokens{cost}.")
    if judging.counts.skipped == judging.counts.total:
        say("No graded episode of this evaluation has prose.")
    elif judging.counts.rated:
        listing = f"episodes list --evaluation {judging.evaluation} --judge {judging.setup} --max-rating 0.5"
        say(f"Those with a low rating: {hints.command(listing, server)}")


def show_verdicts(verdicts: Sequence[Verdict]) -> None:
    for each in verdicts:
        ratings = ", ".join(f"{name} {number(value, 2)}" for name, value in each.ratings or ())
        say(f"Judged by {each.judge}, rubric {each.rubric}: {ratings or 'no ratings'}.", "bold")
        if words := " ".join(filter(None, (each.error, each.reason))):
            say(words)
