import json
import os
import signal
import socket
from contextlib import ExitStack

import pytest

from tests.support.processes import OPSGYM, Process
from tests.support.programs import ROOT


def register(quiz, folder):
    """Registers a class of quizzes.py as the environment `quiz`, and returns the variables that find it."""
    (package := folder / "quizzes-1.dist-info").mkdir(exist_ok=True)
    (package / "METADATA").write_text("Name: quizzes\nVersion: 1\n")
    (package / "entry_points.txt").write_text(f"[opsgym.environments]\nquiz = tests.core.audit.quizzes:{quiz}\n")
    return {"PYTHONPATH": f"{folder}:{ROOT}"}


@pytest.fixture
def audit(cli, tmp_path):
    def run(quiz, *flags, status):
        return cli("audit", "quiz", *flags, "--seeds", "5", status=status, **register(quiz, tmp_path))

    return run


def failed_checks(done):
    [report] = json.loads(done.stdout)["reports"]
    return [name for name, check in report["tasks"]["parity"]["checks"].items() if check["status"] == "failed"]


def test_a_failed_check_is_printed_with_its_score_and_seed_and_exits_with_1(audit):
    printed = audit("PayingNoop", status=1).stdout
    [failure] = [line for line in printed.splitlines() if line.startswith("FAILED quiz parity, noop")]
    assert "1.000 (100%)" in printed and "0.300" in failure and "seed 0" in failure


def test_a_grader_that_raises_fails_a_check_with_no_traceback(audit):
    assert failed_checks(audit("ScoreOverOne", "--json", status=1)) == ["contract"]


def test_an_environment_is_audited_under_the_given_config(audit, tmp_path):
    (tmp_path / "short.yaml").write_text("max_steps: 3")
    audit("Quiz", "--task", "parity", status=0)
    assert "reference" in failed_checks(audit("Quiz", "--config", "short.yaml", "--json", status=1))


def test_a_task_needs_its_environment(cli):
    assert "--task" in cli("audit", "--task", "parity", status=1).stderr
    assert "order_tracking" in cli("audit", "logistics", "--task", "other", status=1).stderr


@pytest.mark.parametrize("stop_with", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_audit_leaves_no_process_behind(tmp_path, stop_with):
    """Each task's process and its child hold a connection to this test, which closes when they exit."""
    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        listener.settimeout(60)
        variables = register("Hangs", tmp_path) | {"QUIZ_PORT": listener.getsockname()[1]}
        audit = Process([OPSGYM, "audit", "quiz", "--seeds", "1"], tmp_path / "audit.log", env=variables).start()
        stack.callback(audit.child.kill)
        connections = [stack.enter_context(listener.accept()[0]) for _ in range(2 * min(2, os.cpu_count()))]

        assert audit.stop(stop_with) == (130 if stop_with == signal.SIGINT else -stop_with)
        for connection in connections:
            connection.settimeout(30)
            assert connection.recv(1) == b""
    assert audit.log.read_text() == ""
