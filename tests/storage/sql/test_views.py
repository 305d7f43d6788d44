import json
import re

from tests.storage.records import record, step
from tests.support.programs import ROOT

PAGE = (ROOT / "docs/history.md").read_text()


def test_the_views_read_the_same_on_both_databases(store):
    evaluation = store.evaluate(score=lambda trial: [1, 0, None][trial.seed], episodes=3, system_prompt="Hurry.")
    cut = step(None, False, {"bad": -0.5}, turn={"finish_reason": "length", "error": "Cut."}, usage={"cost": 0.25})
    store.add(record(steps=[step(), cut], id="fork", parent="x", parent_step=1))

    rows = store.sql(f"SELECT score, success FROM analysis_episodes WHERE evaluation = '{evaluation}' ORDER BY seed")
    assert rows == [(1, True), (0, False), (None, None)]
    columns = "step, inherited, valid, reward, finish_reason, turn_error, turn_error_code, cost, CAST(action AS text)"
    first, second = store.sql(f"SELECT {columns} FROM analysis_steps WHERE episode = 'fork' ORDER BY step")
    assert (*first[:-1], json.loads(first[-1])) == (1, True, True, 0, None, None, None, None, {"tool": "get_tracking"})
    assert second == (2, False, False, -0.5, "length", "Cut.", "cut_off_turn", 0.25, None)
    rows = store.sql("SELECT id, split, status, trials, graded, errored, system_prompt FROM analysis_evaluations")
    assert rows == [(evaluation, "test", "completed", 3, 2, 1, "Hurry.")]


def test_the_views_have_every_figure_of_usage(store):
    usage = {"cached_tokens": 3, "cache_write_tokens": 2, "reasoning_tokens": 1, "cost_source": "user"}
    store.add(record(steps=[step(usage=usage)], usage=usage))
    for view in ("analysis_episodes", "analysis_steps"):
        assert store.sql(f"SELECT {', '.join(usage)} FROM {view}") == [tuple(usage.values())]


def test_the_causes_view_accounts_for_all_the_lost_score(store):
    causes = [{"code": "late", "step": None, "message": "So.", "lost": 0.5}]
    causes.append({"code": "rude", "step": 2, "message": "Oh.", "lost": 0.25})
    store.add(
        record(0.25, id="a", causes=causes, settlement=-1.5), record(0.5, id="b", parent="a"), record(), record(None)
    )
    assert store.sql("SELECT episode, fork, code, step, message, lost FROM analysis_causes ORDER BY code") == [
        ("a", False, "late", None, "So.", 0.5),
        ("a", False, "rude", 2, "Oh.", 0.25),
        ("b", True, "unexplained", None, None, 0.5),
    ]
    [(stored, settlement)] = store.sql("SELECT CAST(causes AS text), settlement FROM analysis_episodes WHERE id = 'a'")
    assert (json.loads(stored), settlement) == (causes, -1.5)


def test_the_documented_examples_run(store):
    store.evaluate(score=lambda trial: 0.5, episodes=1)
    store.add(record(steps=[step(valid=False)]))
    examples = re.findall(r"```sql\n(.*?)```", PAGE, re.DOTALL)
    assert examples and all(map(store.sql, examples))
