import re

import opsgym
from opsgym.envs.tickets.models import PROBLEMS
from opsgym.envs.triage import Triage
from opsgym_cli import play
from tests.support.programs import ROOT

PAGE = (ROOT / "docs/environments" / "triage.md").read_text("utf-8")


def test_the_sample_episode_is_real():
    sample = PAGE.partition("## A sample episode")[2].partition("\n## ")[0]
    env = opsgym.make("triage", "full_triage")
    observation = env.reset(seed=int(re.search(r"--seed (\d+)", sample)[1]))
    assert observation["current_ticket"]["body"] == " ".join(re.findall(r"^> (.*)", sample, re.MULTILINE))
    rows = re.findall(r"^\| `(.*)` \| (.*) \| (.*) \|", sample, re.MULTILINE)
    for line, answer, reward in rows:
        observation, earned, _, info = env.step(play.parse_action(Triage("full_triage"), line))
        assert (info["explanation"], earned) == (answer, float(reward))
        if line.startswith("draft_response"):
            assert info["tool_result"]["message"].partition("\n")[0] in " ".join(sample.split())
    assert observation["queue_position"] == 2


def test_the_page_counts_the_problems():
    assert f"{len(PROBLEMS)} kinds of problem" in " ".join(PAGE.split())
