import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.support.api import Api
from tests.support.processes import run_opsgym


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """A data folder with four evaluated episodes and one that a person left, and the list of them."""
    folder = tmp_path_factory.mktemp("history")
    for command in (
        "eval logistics --task order_tracking --agent reference --episodes 4",
        "play logistics",
        "episodes list --json",
    ):
        done = run_opsgym(command.split(), {"OPSGYM_DATA_DIR": folder}, folder, "get_tracking ORD-88421\n")
    return folder, json.loads(done.stdout)["items"]


@pytest.fixture
def stored(history, tmp_path):
    folder, episodes = history
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    return episodes


def test_replay_reports_each_episode_that_is_not_as_stored(cli, stored, tmp_path):
    assert "5 of 5 episodes replay exactly" in cli("replay").stdout
    changes = ["score = 0.5", """steps = replace(steps, '"reward":0.5,"done"', '"reward":0.6,"done"')""", "version = 0"]
    with closing(sqlite3.connect(tmp_path / "history.sqlite")) as history, history:
        for episode, change in zip(stored, changes, strict=False):
            history.execute(f"UPDATE episodes SET {change} WHERE id = ?", [episode["id"]])

    items = json.loads(cli("replay", "--json", status=1).stdout)["items"]
    assert [each["status"] for each in items] == ["drift", "drift", "version_mismatch", "same", "same"]
    assert "grade.score" in items[0]["detail"] and "Step 1 comes out with another reward" in items[1]["detail"]


def test_a_regrade_leaves_the_originals_alone(cli, stored, tmp_path):
    (config := tmp_path / "config.yaml").write_text("rewards:\n  completion: 3\n")
    table = " ".join(cli("replay", "--agent", "reference", "--config", config).stdout.split())
    assert "order_tracking 4 1.000 1.000" in table

    config.write_text("max_steps: 1\n")
    [item] = json.loads(cli("replay", stored[1]["id"], "--config", config, "--json").stdout)["items"]
    assert (item["stored"]["ending"], item["regraded"]["ending"]) == ("completed", "step_limit")
    assert (item["regraded"]["total_reward"], item["regraded"]["grade"]["score"]) == (0.5, 0.133333)
    assert json.loads(cli("episodes", "list", "--json").stdout)["items"] == stored


def test_a_config_that_does_not_fit_an_environment_says_which(cli, serve, tmp_path):
    api = Api(url := serve().url)
    for env in ("logistics", "spatial"):
        api.post(f"/v1/episodes/{(episode := api.start(None, env=env))}/end")
        api.wait_stored(episode)

    def replay(text, *flags, status):
        (tmp_path / "config.yaml").write_text(text)
        return cli("replay", "--config", "config.yaml", *flags, status=status, OPSGYM_URL=url).stderr

    assert "sets nothing for spatial. Those" in replay("logistics: {loop_repeats: 4}", status=0)
    assert "nothing to regrade" in replay("logistics: {loop_repeats: 4}", "--env", "spatial", status=1)
    refusal = replay("loop_repeats: 4", status=1)
    assert "an episode of spatial" in refusal and "--env" in refusal
