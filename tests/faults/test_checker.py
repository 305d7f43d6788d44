"""The checker fails when a safeguard is removed from the product, and when a stored row is corrupted."""

import re
import shutil
from copy import deepcopy
from pathlib import Path

import pytest

import opsgym_storage
from tests.faults import checker, run
from tests.faults.clients import Evaluator, RestClient
from tests.support.deployment import Deployment
from tests.support.processes import wait_for

pytestmark = pytest.mark.slow

# For each safeguard: its text in commit.lua, and the text that replaces it.
WRITE_TOKEN = r"if .* ~= old_token then", "if false then"
OUTBOX = r"redis\.call\('XADD', outbox.*", ""


def play_on(url, stack, key, scripts, client_types=()):
    def until_enough(ledger):
        wait_for(lambda: ledger.counts["races"] > 40 or ledger.unexpected, "some races")

    options = {"seed": 0, "scripts": scripts, "race_chance": 0.3, "think_seconds": 0}
    ledger = run.play([url], key, [*client_types, *[RestClient] * 4], until_enough, **options)
    # Only the reaper stores an episode that its client left unfinished, and no test here waits for that.
    ledger.episodes = {each.id: each for each in ledger.episodes.values() if each.endings}
    run.flush(stack, key, end=True)
    return ledger, list(checker.stored_episodes(stack, ledger))


def kinds(ledger, rows):
    return {finding.kind for finding in checker.check(ledger, rows)}


@pytest.fixture(scope="module")
def own_stack():
    """A gateway without a safeguard damages episodes in Redis, so no other test may share its deployment."""
    with Deployment({}, {"OPSGYM_DRAIN_SECONDS": 0}) as stack:
        yield stack


@pytest.mark.parametrize(("safeguard", "kind"), [(WRITE_TOKEN, "lost step"), (OUTBOX, "lost episode")])
def test_it_fails_on_a_gateway_without_a_safeguard(own_stack, scripts, tmp_path, safeguard, kind):
    copy = shutil.copytree(Path(opsgym_storage.__file__).parent, tmp_path / "opsgym_storage")
    script = copy / "redis/scripts/commit.lua"
    source, changes = re.subn(*safeguard, script.read_text())
    assert changes == 1
    script.write_text(source)

    with run.another(own_stack, "gateway", PYTHONPATH=tmp_path) as gateway:
        assert kind in kinds(*play_on(gateway.url, own_stack, own_stack.key, scripts))


@pytest.fixture(scope="module")
def intact_run(deployed, key, scripts):
    return play_on(deployed.bare_url, deployed, key, scripts, [Evaluator])


def test_it_passes_the_same_play_with_the_safeguards_in_place(intact_run):
    assert checker.check(*intact_run) == []


def _as_long_as(row, steps):
    return row | {"steps": [step | {"step": n} for n, step in enumerate(steps, 1)], "step_count": len(steps)}


@pytest.mark.parametrize(
    ("is_trial", "corrupt", "kind"),
    [
        (False, lambda row: [], "lost episode"),
        (False, lambda row: [row, row], "doubled episode"),
        (False, lambda row: [row, row | {"id": "twin"}], "doubled episode"),
        (False, lambda row: [_as_long_as(row, row["steps"][:-1])], "lost step"),
        (False, lambda row: [_as_long_as(row, row["steps"] + row["steps"][-1:])], "doubled step"),
        (False, lambda row: [row | {"steps": row["steps"][:-1]}], "partial step"),
        (False, lambda row: [row | {"total_reward": row["total_reward"] + 1}], "drift"),
        (False, lambda row: [row | {"score": None}], "no grade"),
        (False, lambda row: [row | {"success": not row["success"]}], "other ending"),
        (False, lambda row: [row | {"first_observation": {}}], "other episode"),
        (True, lambda row: [], "lost or doubled trial"),
        (True, lambda row: [row, row | {"id": "twin"}], "lost or doubled trial"),
        (True, lambda row: [_as_long_as(row, row["steps"][:-1])], "other trial"),
        (True, lambda row: [row, row | {"id": "twin", "evaluation": "twin"}], "doubled evaluation"),
    ],
)
def test_it_names_what_is_wrong_with_a_row(intact_run, is_trial, corrupt, kind):
    ledger, rows = deepcopy(intact_run[0]), intact_run[1]
    # Not a fork, whose client never saw its first observation.
    row = next(each for each in rows if each["steps"] and not each["parent"] and bool(each["evaluation"]) == is_trial)
    # Replaying is what takes time, so the ledger and the rows are cut down to those that matter here.
    others = [each for each in rows if is_trial and each["evaluation"] == row["evaluation"] and each is not row]
    ledger.episodes = {name: each for name, each in ledger.episodes.items() if name == row["id"]}
    ledger.evaluations = {name: each for name, each in ledger.evaluations.items() if name == row["evaluation"]}
    assert kinds(ledger, [*others, row]) == set()
    assert kind in kinds(ledger, others + corrupt(row))
