"""Prints comparisons of evaluations. The Markdown report shares the functions that format their parts."""

import difflib
import json
from collections.abc import Callable, Iterator, Mapping

from opsgym.api.evaluations import Evaluation
from opsgym.api.scores import CauseChange, Comparison, Difference, Flip, Gate, SetupChange, costlier
from opsgym_cli.render.evaluations import cause_name
from opsgym_cli.render.terminal import number, say, signed, signed_range, table

SCORE_COLUMNS = ["scenarios", "A", "B", "B - A", "95% interval", "A ahead", "B ahead"]
FLIP_COLUMNS = ["task", "solved by", "A's episode", "B's episode"], ["seed", "A", "B"]
SAME_SETUP = "The two evaluations have the same settings."

_FLIPS_SHOWN = 20
_GROWN_NAMED = 5
_VALUE_CHARACTERS = 80
_VERDICTS = {"a_better": "A is better", "b_better": "B is better", "no_clear_difference": "no clear difference"}
_OUTCOMES = {"passed": "passed", "failed": "failed", "cannot_tell": "cannot tell"}
_COLOURS = {"passed": "green", "failed": "red", "cannot_tell": "yellow"}


def show_comparison(result: Comparison) -> None:
    for line in format_sides(result):
        say(line)
    _show_setup(result)
    scores = ([name, *score_cells(each)] for name, each in (*result.tasks.items(), ("overall", result.overall)))
    table(["task", "verdict"], SCORE_COLUMNS, scores)
    _show_cause_changes(result)
    if shown := result.flipped[:_FLIPS_SHOWN]:
        say(f"Scenarios that flipped: {result.flips:,}." + (" The widest gaps:" if result.flips > len(shown) else ""))
        table(*FLIP_COLUMNS, map(flip_cells, shown))
    say(format_verdict(result), "bold")
    if result.gate:
        say(f"{gate_title(result.gate)}. {result.gate.reason}", f"bold {_COLOURS[result.gate.outcome]}")


def _show_setup(result: Comparison) -> None:
    if result.setup:
        table(["what differed", "A", "B"], [], ([each.name, *setup_cells(each)] for each in result.setup))
    else:
        say(SAME_SETUP)
    if diff := prompt_diff(result):
        say(diff)


def _show_cause_changes(result: Comparison) -> None:
    def row(each: CauseChange) -> list[str]:
        example = costlier(each.a, each.b).example
        return [cause_name(each, several), each.message, example, *cost_cells(each), signed(each.change)]

    several, sides = len({each.env for each in result.causes}) > 1, (result.a, result.b)
    rows = list(map(row, result.causes))
    if any(side.ungraded for side in sides):
        costs = (f"{number(side.lost_ungraded)} in {side.ungraded:,}" if side.ungraded else "-" for side in sides)
        change = (result.b.lost_ungraded or 0) - (result.a.lost_ungraded or 0)
        rows.append(["(no grade)", "The trial errored or has not ended.", "", *costs, signed(change)])
    if rows:
        say("The score that each cause cost, and in how many episodes. An example is from the side that lost more.")
        table(["cause", "meaning", "example"], ["A lost", "B lost", "B - A"], rows)
    if grown := [f"{cause_name(each, several)} ({signed(each.change)})" for each in result.causes if each.change > 0]:
        say(f"The causes that grew most: {', '.join(grown[:_GROWN_NAMED])}.")


def format_sides(result: Comparison, quote: Callable[[str], str] = str) -> Iterator[str]:
    """`quote` is applied to text that users chose, here and in `format_verdict`."""
    for letter, side in (("A", result.a), ("B", result.b)):
        unpaired = f", with {side.unpaired:,} scenarios that the other lacks" if side.unpaired else ""
        yield f"{letter}: {quote(side.agent)}, evaluation {quote(side.evaluation)}, {side.status}{unpaired}"
        if side.ungraded:
            yield f"{side.ungraded:,} of {letter}'s trials have no grade. They count as 0, and widen the intervals."


def format_verdict(result: Comparison, quote: Callable[[str], str] = str) -> str:
    overall = result.overall
    basis = f"on {overall.scenarios:,} shared scenarios"
    if overall.verdict == "no_clear_difference":
        return f"No clear difference {basis}: B minus A is somewhere from {signed_range(overall.interval)}."
    letter, side = ("A", result.a) if overall.verdict == "a_better" else ("B", result.b)
    return f"{letter} ({quote(side.agent)}) is better, by {number(abs(overall.difference))} {basis}."


def gate_title(gate: Gate) -> str:
    return f"The gate {_OUTCOMES[gate.outcome]}, with a margin of {gate.margin:g}"


def score_cells(each: Difference) -> list[str]:
    means = number(each.mean_a), number(each.mean_b), signed(each.difference), signed_range(each.interval)
    return [_VERDICTS[each.verdict], str(each.scenarios), *means, str(each.a_ahead), str(each.b_ahead)]


def cost_cells(cause: CauseChange) -> list[str]:
    return [f"{number(side.lost)} in {side.episodes:,}" if side else "-" for side in (cause.a, cause.b)]


def flip_cells(flip: Flip) -> list[str]:
    figures = str(flip.seed), number(flip.score_a), number(flip.score_b)
    return [flip.task, flip.solved_by.upper(), flip.episode_a, flip.episode_b, *figures]


def setup_cells(change: SetupChange) -> list[str]:
    if change.withheld:
        return ["(not shown)"] * 2
    values = [change.a, change.b]
    if all(isinstance(each, list) for each in values):  # two long lists that start alike would look the same
        values = [[item for item in one if item not in other] or None for one, other in (values, values[::-1])]
    texts = (each if isinstance(each, str) else "-" if each is None else json.dumps(each) for each in values)
    return [shortened(" ".join(text.split()), _VALUE_CHARACTERS) for text in texts]


def prompt_diff(result: Comparison) -> str:
    """The changed lines of the system prompt, which a table's cell is too short to show."""
    prompt = next((each for each in result.setup if each.name == "system_prompt"), None)
    sides = [(text or "").splitlines() for text in (prompt.a, prompt.b)] if prompt else [[], []]
    return "\n".join(difflib.unified_diff(sides[0], sides[1], "A's prompt", "B's prompt", n=0, lineterm=""))


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 3]}..."


def show_side_by_side(named: Mapping[str, Evaluation]) -> None:
    """Prints evaluations of the same scenarios, one in each column."""
    first, overall = next(iter(named.values())), [each.summary.overall for each in named.values()]
    rows = [
        ["score", *(number(each.mean_score) for each in overall)],
        ["invalid steps", *(number(each.invalid_steps / each.episodes) for each in overall)],
        *([term, *(number(each.breakdown.get(term)) for each in overall)] for term in overall[0].breakdown),
    ]
    table([f"mean of {first.episodes} {first.split} scenarios"], list(named), rows)
