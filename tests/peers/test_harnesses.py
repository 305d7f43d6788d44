"""The real Inspect and verifiers run the commands of harnesses.md, against `opsgym eval` with the same model."""

import json
import re
import shlex
import subprocess
from functools import partial
from statistics import fmean

import pytest

from tests.support.api import Api
from tests.support.manual import example
from tests.support.model import call, competent, completion
from tests.support.processes import environment, wait_for
from tests.support.programs import ROOT

TRACKING = {"env": "logistics", "tasks": ["order_tracking"], "episodes": 6, "config": {"max_steps": 4}}
SEATS = {"env": "supply", "tasks": ["v2_train_easy"], "episodes": 1, "config": {"max_steps": 2}}


def uneven(kinds, request):
    """For each new order in turn, it plays well, starts with a broken call, or overflows. A seat idles."""
    if not (order := re.search(r"ORD-(\d+)", request["messages"][1]["content"])):
        return completion("{}")
    kind, is_first = kinds.setdefault(order[1], len(kinds) % 3), len(request["messages"]) == 2
    if kind == 1 and is_first:
        return completion(calls=[call("get_tracking", "{broken"), call("get_tracking", '{"order_id": "X"}', "b")])
    if kind == 2 and not is_first:
        return 400, {"error": {"code": "context_length_exceeded", "message": "It exceeds the maximum context length."}}
    return competent(request)


def whole(script):
    """Adds the fields that opsgym does without, and that both harnesses require."""

    def reply(request):
        status, body = script(request)
        for choice in body.get("choices", ()):
            choice["index"] = 0
        return status, body | {"id": "reply", "object": "chat.completion", "created": 0, "model": "scripted"}

    return reply


class Harness:
    def __init__(self, folder, model):
        self.folder, self._model = folder, model

    def run(self, flags, variables):
        lines = example("harnesses.md", "sh").replace("\\\n", "").replace("http://localhost:8080/v1", self._model.url)
        [(program, *words)] = [shlex.split(line) for line in lines.splitlines() if line.startswith(self.program)]
        command = [ROOT / ".venv/peers" / self.peer / "bin" / program, *words, *flags]
        variables = environment({"HOME": self.folder, "MY_API_KEY": "none", **variables})
        done = subprocess.run(command, cwd=self.folder, env=variables, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr


def as_text(value):
    return value if isinstance(value, str) else json.dumps(value)


class Inspect(Harness):
    peer, program, one_turn = "inspect-ai", "inspect", ("--message-limit", "3")

    def scores(self, settings, *flags, **variables):
        settings = [word for name, value in settings.items() for word in ("-T", f"{name}={as_text(value)}")]
        self.run([*settings, *flags, "--log-format", "json", "--display", "none"], variables)
        [log] = [json.loads(each.read_text()) for each in self.folder.glob("logs/*.json")]
        assert log["status"] == "success", log["error"]["traceback"][-1500:]
        scores = {each["id"]: each["scores"]["grade"]["value"] for each in log["samples"]}
        assert log["results"]["scores"][0]["metrics"]["mean"]["value"] == pytest.approx(fmean(scores.values()))
        return scores


class Verifiers(Harness):
    peer, program, one_turn = "verifiers", "vf-eval", ("--env.agent.max-turns", "1")

    def scores(self, settings, *flags, **variables):
        settings = [word for name, value in settings.items() for word in (f"--env.taskset.{name}", as_text(value))]
        self.run([*settings, *flags, "--no-rich"], variables)
        [file] = self.folder.glob("outputs/**/traces.jsonl")
        traces = [trace for line in file.read_text().splitlines() for trace in json.loads(line)["traces"]]
        assert all(trace["ok"] for trace in traces), [trace["errors"] for trace in traces]
        return {trace["task"]["data"]["name"]: trace["rewards"]["grade"]["score"] for trace in traces}


@pytest.fixture(params=[Inspect, Verifiers])
def harness(request, tmp_path, model):
    model.script = whole(partial(uneven, {}))
    return request.param(tmp_path, model)


def our_scores(server, agent, settings):
    with Api(server.url) as api:
        return scores_of(api.episodes(evaluation=api.finished(api.submit(agent, **settings))["id"]))


def scores_of(episodes):
    return {f"{each['task']}/{each['seed']}": each["grade"]["score"] for each in episodes}


def prompts_sent(model):
    """The text of each request since the last call, without the model's own turns."""
    chats = (request["messages"] for request in model.requests)
    found = sorted([each["content"] for each in chat if each["role"] != "assistant"] for chat in chats)
    model.requests.clear()
    return found


def test_in_process_it_sends_our_prompts_and_reports_our_scores(harness, local, model):
    ours, prompts = our_scores(local, "with-tools", TRACKING), prompts_sent(model)
    assert min(ours.values()) < max(ours.values()) and "not a JSON object" in str(prompts)
    assert harness.scores(TRACKING) == ours and prompts_sent(model) == prompts


def test_on_a_keyed_server_it_plays_seats_and_stores_the_turns(harness, deployed, model):
    ours, prompts = our_scores(deployed, "with-json", SEATS), prompts_sent(model)
    key = deployed.new_key("--project", harness.peer)["key"]
    assert harness.scores(SEATS | {"url": deployed.bare_url, "actions": "json"}, OPSGYM_API_KEY=key) == ours
    assert prompts_sent(model) == prompts
    with Api(deployed.url_with(key)) as api:
        [stored] = wait_for(api.episodes, "the episode")
    assert scores_of([stored]) == ours and stored["agent"].endswith("NAME")
    assert stored["usage"]["prompt_tokens"] == 100 * len(prompts)


def test_an_episode_that_the_harness_stops_is_graded_as_it_stands(harness, local, model):
    model.script, settings = whole(competent), TRACKING | {"episodes": 2}
    ours = our_scores(local, "with-tools", settings | {"config": {"max_steps": 1}})
    assert harness.scores(settings, *harness.one_turn) == ours and 0 < max(ours.values()) < 1
