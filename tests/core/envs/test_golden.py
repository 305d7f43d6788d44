"""The same actions give the same episode for as long as an environment keeps its version.

After a deliberate change, raise the `version` and run: python -m tests.core.envs.goldens NAME
"""

import pytest

from tests.core.envs import goldens

pytestmark = pytest.mark.parametrize("name", goldens.ENVIRONMENTS)


def test_recorded_actions_have_the_recorded_outcome(name):
    for episode in goldens.load(name):
        scenario = {key: episode[key] for key in ("task", "options", "split", "seed", "player")}
        outcome, recorded = goldens.replay(name, episode), episode["outcome"]
        for number, (step, expected) in enumerate(zip(outcome["steps"], recorded["steps"], strict=True), 1):
            assert step == expected, f"step {number} of {scenario}: {episode['actions'][number - 1]}"
        assert outcome == recorded, scenario


def test_the_recordings_cover_every_task_with_varied_play(name):
    episodes = goldens.load(name)
    assert {each["task"] for each in episodes} == set(goldens.ENVIRONMENTS[name].tasks)
    assert any(None in each["actions"] for each in episodes)
    assert len({each["outcome"]["score"] for each in episodes}) > 1
