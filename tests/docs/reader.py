"""Does what a page's examples say, in order, in a folder of its own."""

import json
import os
import re
import shlex
import sqlite3
import tomllib
from contextlib import closing, contextmanager
from unittest import mock

from opsgym.settings import Settings
from tests.docs import commands, shell
from tests.support.api import REROUTING, Api, act, ok
from tests.support.judge import verdict
from tests.support.local import LocalServer
from tests.support.model import completion
from tests.support.programs import ROOT

# The files that examples name and do not show, and one that shortens the long episodes.
_FILES = {
    "my.yaml": "success_from: 0.95",
    "stricter.yaml": "logistics: {rewards: {completion: 0.5}}",
    "short.yaml": json.dumps(
        {name: {"max_steps": 2} for name in ("office", "supply", "triage")}
        | {"desk": {"max_steps": 2, "regions": 1, "orders": 8}}
    ),
}
# Put after a command's own flags, which they outrank.
_SHORTENED = {
    r"eval (all|supply)\b": "--config short.yaml",
    "eval supply": "--task v2_train_easy",
    "eval ": "--episodes 1 --trials 1",
    "audit ": "--seeds 1",
    "audit logistics": "--task order_tracking",
    "audit office": "--task data_cleaning",
}


def scripted_reply(request):
    """What the model of the examples says, as a judge or as an agent."""
    return verdict(1, 1, 1) if "verdict" in str(request.get("response_format")) else completion("{}")


def make_history(folder):
    """A history file with the episodes and evaluations that the examples assume, and their ids."""
    server = LocalServer(folder).start().wait_ready()
    try:
        api = Api(server.url)
        episode = api.start("shipment_rerouting", agent="mine")
        for action in (act("guess"), *REROUTING):
            ok(api.step(episode, action))
        evaluation, _ = (api.finished(api.submit(agent, episodes=1))["id"] for agent in ("random", "baseline"))
    finally:
        server.stop()
    with closing(sqlite3.connect(folder / "history.sqlite")) as database:
        database.execute("VACUUM INTO ?", [str(copy := folder / "copy.sqlite")])
    return copy, {"episode": episode, "evaluation": evaluation}


class Reader:
    """`not_run` has a pattern for each command that is only checked. `ids` are in the folder's history."""

    def __init__(self, folder, cli, serve, model, ids, not_run):
        self._folder, self._cli, self._serve, self._model, self._ids = folder, cli, serve, model, ids
        self._not_run, self._variables, self.unmet = not_run, {}, set(not_run)
        models = {name: {"base_url": model.url, "model": name} for name in "AB"}
        self._settings = {"OPSGYM_MODELS": json.dumps(models), "MY_KEY": "sk-mine", "HF_HUB_OFFLINE": 1}
        for name, text in _FILES.items():
            (folder / name).write_text(text)

    def follow(self, block):
        ways = {"sh": self.sh, "python": self._python, "sql": self._sql, "toml": self._toml, "": self._transcript}
        assert block.language in ways, f"Say in test_examples.py how this block is checked:\n{block.text}"
        ways[block.language](block)

    def save(self, name, text):
        (self._folder / name).write_text(_harmless(self._filled(text)))

    def sh(self, block):
        noted = {"opsgym", *(pattern.split()[0] for pattern in self._not_run)}
        with self._server(block) as url:
            server = url.removeprefix("http://")
            calls, self._variables = shell.read(self._filled(block.text), self._folder, self._variables, noted, server)
        _check_settings({name: value for name, value in self._variables.items() if name.startswith("OPSGYM_")})
        for words in calls:
            if patterns := {each for each in self._not_run if re.match(each, " ".join(words))}:
                self.unmet -= patterns
                commands.check(*words)
            else:
                assert words[0] == "opsgym", f"Say in test_examples.py why this is not run: {words}"
                self._opsgym(*words[1:])

    def _opsgym(self, *words, typed=""):
        line = _harmless(" ".join(words))
        if words[0] == "serve":
            return self._serve(*words[1:], **self._settings).stop()
        if line == "keys revoke ID":
            words = (*words[:-1], json.loads(self._cli("keys", "list", "--json").stdout)["items"][0]["id"])
        less = " ".join(flags for pattern, flags in _SHORTENED.items() if re.match(pattern, line))
        for flag in set(less.split()) & {each for each in words if each.startswith("--")}:  # none may be given twice
            place = words.index(flag)
            words = (*words[:place], *words[place + 2 :])
        status = 3 if "--fail-if-worse" in words else 0  # the shortened evaluations are too small for a gate
        return self._cli(*words, *less.split(), input=typed, status=status, **self._settings).stdout

    def _python(self, block):
        with self._server(block) as url:
            exec(_harmless(self._filled(block.text).replace("http://localhost:8000", url)), names := {})
        for name, function in names.items():
            if name.startswith("test_"):
                function()

    def _sql(self, block):
        with closing(sqlite3.connect(self._folder / "history.sqlite")) as history:
            assert history.execute(block.text).fetchall(), block.text

    def _toml(self, block):
        real = tomllib.loads((ROOT / "examples/expenses/pyproject.toml").read_text())
        assert tomllib.loads(block.text) == {"project": {"entry-points": real["project"]["entry-points"]}}

    def _transcript(self, block):
        """The command that introduces it prints these lines, when those after a prompt are typed."""
        command = _named_in(block.lead, "play")
        assert command, f"Say in test_examples.py how this block is checked:\n{block.text}"
        typed = "".join(re.findall(r"^> (.*\n)", block.text, re.MULTILINE))
        printed = " ".join(self._opsgym(*command, typed=typed).split())
        assert [line for line in block.text.splitlines() if not line.startswith("> ") and line not in printed] == []

    @contextmanager
    def _server(self, block):
        if "curl" not in block.text and "localhost:8000" not in block.text:
            yield ""
            return
        server = self._serve(*_named_in(block.lead, "serve")[1:], **self._settings)
        yield server.url
        server.stop()

    def _filled(self, text):
        """With what a reader would put for each placeholder."""
        for pattern, value in {
            r"https://HOST/v1|http://localhost:8080/v1": self._model.url,
            r"(evaluations \w+|--evaluation|judge) ID\b": rf"\1 {self._ids['evaluation']}",
            r"\bOLD NEW\b": f"{self._ids['evaluation']} baseline",
            r"(?<!revoke )\bID\b": self._ids["episode"],
        }.items():
            text = re.sub(pattern, value, text)
        return text


def _named_in(sentence, subcommand):
    found = re.search(rf"`opsgym ({subcommand}\b[^`]*)`", sentence)
    return shlex.split(found[1]) if found else []


def _harmless(text):
    assert not re.search(r"://(?!127\.0\.0\.1:)", text), f"This would reach a host that is not the test's own: {text}"
    return text


def _check_settings(variables):
    names = {name.removeprefix("OPSGYM_").lower() for name in variables.keys() - Settings.service_variables().values()}
    assert names <= {*Settings.model_fields, "url", "api_key"}
    with mock.patch.dict(os.environ, variables, clear=True):
        Settings.load()
