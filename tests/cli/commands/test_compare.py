import json

from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from opsgym.api.scores import Comparison
from opsgym_cli.render import markdown
from tests.support.api import Api

PIECES = ["`", "```", "|", "\\", "\n", "\r", " ", "@all", "#1", "<b>", "[a](b)", "![a](b)", "**", "$", "\x1b", "~~~"]


def test_the_exit_status_tells_a_regression_from_a_comparison_that_cannot_tell(cli, local):
    def compare(*words, status):
        return cli("compare", *words, status=status, OPSGYM_URL=local.url)

    with Api(local.url) as api:
        submitted = [api.submit(agent, tasks=["order_tracking"], episodes=8) for agent in ("reference", "noop")]
        good, bad = (api.finished(each)["id"] for each in submitted)
    report = compare("--fail-if-worse", good, bad, "--format", "markdown", status=1).stdout
    assert "| `agent` | `reference` | `noop` |" in report and "Causes that grew" in report
    assert json.loads(compare(bad, good, "--fail-if-worse", ".1", "--json", status=0).stdout)["gate"]["margin"] == 0.1
    assert "cannot tell" in compare(good, bad, "--fail-if-worse=0.9", status=3).stdout
    unknown = compare(good, "@nobody", "--format", "markdown", "--fail-if-worse", status=3)
    assert "@nobody" in unknown.stderr and "@nobody" in unknown.stdout
    compare(good, bad, "--fail-if-worse", "5", status=2)


def report_with(text):
    scores = {"scenarios": 9, "mean_a": 1, "mean_b": 0, "difference": -1, "interval": (-1, -0.3)}
    scores |= {"verdict": "a_better", "a_ahead": 9, "b_ahead": 0}
    side = {"evaluation": "e", "agent": text, "status": "completed", "unpaired": 0}
    cause = {"env": text, "code": text, "message": text}
    count = cause | {"episodes": 9, "lost": 1, "example": "e", "step": 1}
    flip = {"env": text, "task": text, "seed": 0, "solved_by": "a", "score_a": 1, "score_b": 0}
    return markdown.comparison(
        Comparison(
            a=side,
            b=side,
            overall=scores,
            tasks={text: scores},
            causes=[cause | {"a": None, "b": count, "change": 1}] * 99,
            flips=99,
            flipped=[flip | {"episode_a": "e", "episode_b": "f"}] * 99,
            setup=[{"name": "system_prompt", "a": None, "b": text, "withheld": False}],
        )
    )


def outside_code(report):
    blocks = MarkdownIt("commonmark").enable("table").parse(report)
    tokens = [each for block in blocks for each in block.children or [block]]
    return [(each.type, None if each.type in ("code_inline", "fence") else each.content) for each in tokens]


@settings(max_examples=30)
@given(st.lists(st.sampled_from(PIECES), min_size=3, max_size=12).map("".join))
def test_no_text_changes_anything_in_the_markdown_but_its_code(text):
    assert outside_code(report_with(text)) == outside_code(report_with("plain"))


def test_long_texts_fit_a_comment_on_github():
    assert max(len(report_with(each * 20_000)) for each in ("a\n", "`", "\\|")) < 65_536
