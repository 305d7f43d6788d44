import json

import pytest

from tests.support.programs import ROOT


@pytest.fixture
def audit(cli, tmp_path):
    """Runs the command on one of the quizzes, registered under the name `quiz`."""
    package = tmp_path / "quizzes-1.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: quizzes\nVersion: 1\n")

    def run(quiz, *flags, status):
        (package / "entry_points.txt").write_text(f"[opsgym.environments]\nquiz = tests.core.audit.quizzes:{quiz}\n")
        return cli("audit", "quiz", *flags, "--seeds", "5", status=status, PYTHONPATH=f"{tmp_path}:{ROOT}")

    return run


def test_a_breach_is_named_with_its_seed_and_exits_with_1(audit):
    table = audit("PayingNoop", status=1).stdout
    assert "1.000 (100%)" in table and "best shortcut" in table
    assert "FAILED quiz parity, noop: The noop policy scores 0.300" in table and "reset to seed 0" in table


def test_a_grader_that_fails_is_a_verdict_and_no_traceback(audit):
    result = json.loads(audit("ScoreOverOne", "--json", status=1).stdout)
    assert (result["passed"], result["reports"][0]["tasks"]["parity"]["checks"]["contract"]["status"]) == (
        False,
        "failed",
    )


def test_the_rules_are_audited_under_the_given_config(audit, tmp_path):
    (tmp_path / "short.yaml").write_text("max_steps: 3")
    assert "The audit passed." in audit("Quiz", "--task", "parity", status=0).stdout
    assert "The reference does not succeed" in audit("Quiz", "--config", tmp_path / "short.yaml", status=1).stdout


def test_a_task_needs_its_environment(audit, cli):
    assert "--task needs an environment" in cli("audit", "--task", "parity", status=1).stderr
    assert "Choose from: parity" in audit("Quiz", "--task", "other", status=1).stderr
