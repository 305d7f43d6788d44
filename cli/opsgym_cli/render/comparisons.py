"""Prints comparisons of evaluations."""

from collections.abc import Mapping

from opsgym.api.evaluations import Evaluation
from opsgym.api.scores import CauseChange, Comparison, Difference
from opsgym_cli.render.evaluations import cause_name
from opsgym_cli.render.terminal import number, say, signed, signed_range, table

_FLIPS_SHOWN = 20
_VERDICTS = {"a_better": "A is better", "b_better": "B is better", "no_clear_difference": "no clear difference"}


def show_comparison(result: Comparison) -> None:
    def row(name: str, each: Difference) -> list[str]:
        means = number(each.mean_a), number(each.mean_b), signed(each.difference), signed_range(each.interval)
        return [name, _VERDICTS[each.verdict], str(each.scenarios), *means, str(each.a_ahead), str(each.b_ahead)]

    for letter, side in (("A", result.a), ("B", result.b)):
        unpaired = f", with {side.unpaired:,} scenarios that the other lacks" if side.unpaired else ""
        say(f"{letter}: {side.agent}, evaluation {side.evaluation}, {side.status}{unpaired}")
        if side.ungraded:
            say(f"{side.ungraded:,} of its trials have no grade. They count as 0, and widen the intervals.", "yellow")
    columns = ["scenarios", "A", "B", "B - A", "95% interval", "A ahead", "B ahead"]
    table(["task", "verdict"], columns, (row(*each) for each in (*result.tasks.items(), ("overall", result.overall))))
    _show_cause_changes(result)
    if shown := result.flipped[:_FLIPS_SHOWN]:
        say(f"Scenarios that flipped: {result.flips:,}." + (" The widest gaps:" if result.flips > len(shown) else ""))
        rows = []
        for each in shown:
            figures = str(each.seed), number(each.score_a), number(each.score_b)
            rows.append([each.task, each.solved_by.upper(), each.episode_a, each.episode_b, *figures])
        table(["task", "solved by", "A's episode", "B's episode"], ["seed", "A", "B"], rows)
    say(format_verdict(result), "bold")


def _show_cause_changes(result: Comparison) -> None:
    def row(each: CauseChange) -> list[str]:
        costlier = each.b if each.b and each.change >= 0 else each.a or each.b
        costs = (f"{number(side.lost)} in {side.episodes:,}" if side else "-" for side in (each.a, each.b))
        example = costlier.example if costlier else ""
        return [cause_name(each, several), each.message, example, *costs, signed(each.change)]

    several, sides = len({each.env for each in result.causes}) > 1, (result.a, result.b)
    rows = list(map(row, result.causes))
    if any(side.ungraded for side in sides):
        costs = (f"{number(side.lost_ungraded)} in {side.ungraded:,}" if side.ungraded else "-" for side in sides)
        change = (result.b.lost_ungraded or 0) - (result.a.lost_ungraded or 0)
        rows.append(["(no grade)", "The trial errored or has not ended.", "", *costs, signed(change)])
    if rows:
        say("The score that each cause cost, and in how many episodes. An example is from the side that lost more.")
        table(["cause", "meaning", "example"], ["A lost", "B lost", "B - A"], rows)


def format_verdict(result: Comparison) -> str:
    overall = result.overall
    basis = f"on {overall.scenarios:,} shared scenarios"
    if overall.verdict == "no_clear_difference":
        return f"No clear difference {basis}: B minus A is somewhere from {signed_range(overall.interval)}."
    letter, side = ("A", result.a) if overall.verdict == "a_better" else ("B", result.b)
    return f"{letter} ({side.agent}) is better, by {number(abs(overall.difference))} {basis}."


def show_side_by_side(named: Mapping[str, Evaluation]) -> None:
    """Prints evaluations of the same scenarios, one in each column."""
    first, overall = next(iter(named.values())), [each.summary.overall for each in named.values()]
    rows = [
        ["score", *(number(each.mean_score) for each in overall)],
        ["invalid steps", *(number(each.invalid_steps / each.episodes) for each in overall)],
        *([term, *(number(each.breakdown.get(term)) for each in overall)] for term in overall[0].breakdown),
    ]
    table([f"mean of {first.episodes} {first.split} scenarios"], list(named), rows)
