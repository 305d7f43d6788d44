"""Writes a comparison as GitHub-flavoured Markdown. Text from users and models appears only as code."""

import re
from collections.abc import Iterable

from opsgym.api.scores import Comparison
from opsgym_cli.render import comparisons
from opsgym_cli.render.evaluations import cause_name
from opsgym_cli.render.terminal import plain, signed

# With these limits, a report stays within the 65,536 characters of a comment on GitHub.
_CELL_CHARACTERS = 200
_ROWS = 20
_DIFF_CHARACTERS = 6000


def code(text: str, most: int = _CELL_CHARACTERS) -> str:
    """A code span of one line, in which no mention, link, emoji or HTML takes effect."""
    text = comparisons.shortened(plain(" ".join(text.split())), most)
    ticks = _longer_ticks(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text or ' '}`"


def _longer_ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _table(left: list[str], right: list[str], rows: Iterable[list[str]]) -> str:
    def line(cells: list[str]) -> str:
        # A pipe ends a cell even within a code span, unless an odd number of backslashes precedes it.
        return "| " + " | ".join(re.sub(r"(\\*)\|", r"\1\1\\|", each) for each in cells) + " |"

    return "\n".join(map(line, ([*left, *right], ["---"] * len(left) + ["--:"] * len(right), *rows)))


def _section(title: str, left: list[str], right: list[str], rows: list[list[str]], total: int = 0) -> list[str]:
    rest = max(total, len(rows)) - len(rows[:_ROWS])
    more = [f"And {rest:,} more."] if rest else []
    return [f"#### {title}", _table(left, right, rows[:_ROWS]), *more] if rows else []


def comparison(result: Comparison) -> str:
    verdict = comparisons.format_verdict(result, code)
    blocks = [f"### {comparisons.gate_title(result.gate)}", result.gate.reason, verdict] if result.gate else []
    blocks = blocks or [f"### {verdict}"]
    blocks.append("\n".join(f"- {each}" for each in comparisons.format_sides(result, code)))
    scores = [[code(name), *comparisons.score_cells(each)] for name, each in result.tasks.items()]
    scores.append(["**overall**", *comparisons.score_cells(result.overall)])
    blocks.append(_table(["task", "verdict"], comparisons.SCORE_COLUMNS, scores))
    return "\n\n".join([*blocks, *_setup(result), *_causes(result), *_flips(result)])


def _setup(result: Comparison) -> list[str]:
    rows = [[code(each.name), *map(code, comparisons.setup_cells(each))] for each in result.setup]
    blocks = _section("What differed", ["setting", "A", "B"], [], rows) or [comparisons.SAME_SETUP]
    if diff := comparisons.shortened(plain(comparisons.prompt_diff(result)), _DIFF_CHARACTERS):
        fence = _longer_ticks(diff, 3)
        blocks.append(f"{fence}diff\n{diff}\n{fence}")
    return blocks


def _causes(result: Comparison) -> list[str]:
    several = len({each.env for each in result.causes}) > 1
    rows = [
        [
            code(cause_name(each, several)),
            code(each.message),
            code(each.b.example),
            *comparisons.cost_cells(each),
            signed(each.change),
        ]
        for each in result.causes
        if each.b and each.change > 0
    ]
    columns = ["cause", "meaning", "example in B"], ["A lost", "B lost", "B - A"]
    return _section("Causes that grew", *columns, rows) or ["No cause of lost score grew."]


def _flips(result: Comparison) -> list[str]:
    rows = [[code(task), *rest] for task, *rest in map(comparisons.flip_cells, result.flipped)]
    return _section("Scenarios that flipped", *comparisons.FLIP_COLUMNS, rows, result.flips)
