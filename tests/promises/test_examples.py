"""The examples in each release's manual, frozen in `examples.md`, still run. Evaluations and audits are shortened."""

import json
import re
import shutil
import sys
import tomllib

import pytest

from tests.docs.reader import Reader, make_history, scripted_reply
from tests.promises.surface import RELEASE_FOLDERS, every_release
from tests.support.manual import PAGES, Block, blocks_in
from tests.support.processes import install_package
from tests.support.programs import ROOT

pytestmark = pytest.mark.slow


def pages_of(release):
    text = (release / "examples.md").read_text("utf-8")
    _, *parts = re.split(r"^# Page (\S+)\n", text, flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def _block_texts(page):
    return [each.text for each in blocks_in(page)]


# A released page whose examples are unchanged is left out here, because tests/docs/test_examples.py runs them.
_CURRENT_EXAMPLES = list(map(_block_texts, PAGES.values()))
CHANGED_PAGES = [
    pytest.param(release, page, id=f"{release.name}-{page}")
    for release in RELEASE_FOLDERS
    for page, text in pages_of(release).items()
    if _block_texts(text) not in _CURRENT_EXAMPLES
]

# Blocks of data, by their first words: the file to save each as, and a command that then reads it.
DATA = {
    "max_steps:": ("one.yaml", "opsgym play logistics --config one.yaml"),
    "logistics:": ("several.yaml", "opsgym serve --config several.yaml"),
    "message,": ("tickets.csv", ""),
    "env:": ("night.yaml", ""),
    '{"central_action"': (
        "action.json",
        "curl localhost:8000/envs/supply/reset -d {} && curl localhost:8000/envs/supply/step -d @action.json",
    ),
}
# Blocks that `test_a_pages_examples_run` leaves out, by their first words.
BLOCKS_NOT_RUN = {
    "agents, trainers": "It is a drawing",
    "[project.entry-points": "The test of the example package covers it",
    "import os": "It is an agent's program. tests/cli/test_own_agent.py runs today's example",
    "export OPENAI_BASE_URL": "It runs that program",
    "ENV_BASE_URL": "It needs an agent's program. tests/cli/evaluation/test_external.py runs today's example",
    "inspect eval": "It needs Inspect. `make test-peers` runs today's example",
    "apiVersion:": "It needs kustomize. `make test-deploy` checks today's example",
    "rule_files:": "It needs promtool. `make test-deploy` checks today's example",
    "from openenv": "It needs OpenEnv's client. `make test-peers` runs today's example",
    "from datasets": "It needs TRL. `make test-train` runs today's example",
}
# Commands that are not run. The flags of `opsgym`, the targets of `make` and the paths of scripts are still checked.
COMMANDS_NOT_RUN = {
    "make": "It installs packages or runs the tests",
    "pip": "It needs a package index",
    "docker": "It needs a container engine",
    "kind": "It needs a cluster",
    "kubectl": "It needs a cluster",
    "cat": "It writes a cluster's secret",
    "openssl": "It writes a cluster's secret",
    "rm": "It deletes that secret",
    "openenv": "It uploads a Space",
    "transformers": "It downloads a model",
    "opsgym train": "It takes hours",
    "opsgym (eval|compare) .*runs/": "It needs trained weights",
    "python benchmarks/": "It is part of a training run",
    r"opsgym \w+ expenses": "The test of the example package covers it",
}
# Output that has changed since the release: the old text, today's text, and the name that the changelog explains.
CHANGED_OUTPUT = {("0.1.0", "spatial.md"): ("or with none.", "or with none, in `choice`.", "`choice`")}


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    return make_history(tmp_path_factory.mktemp("history"))


@pytest.fixture
def released_package(release, monkeypatch):
    """Today's example has the same module name, so neither may stay imported for the other's tests."""
    monkeypatch.syspath_prepend(release / "expenses")
    sys.modules.pop("opsgym_expenses", None)
    yield
    sys.modules.pop("opsgym_expenses", None)


@pytest.mark.usefixtures("released_package")
@pytest.mark.parametrize(("release", "page"), CHANGED_PAGES)
def test_a_pages_examples_run(release, page, history, tmp_path, cli, serve, model, monkeypatch):
    file, ids = history
    shutil.copy(file, tmp_path / "history.sqlite")
    model.script = scripted_reply
    monkeypatch.chdir(tmp_path)
    text = pages_of(release)[page]
    if changed := CHANGED_OUTPUT.get((release.name, page)):
        old, new, name = changed
        assert name in (ROOT / "CHANGELOG.md").read_text("utf-8")
        text = text.replace(old, new)

    reader, runnable = Reader(tmp_path, cli, serve, model, ids, COMMANDS_NOT_RUN), []
    for block in blocks_in(text):
        if data := [value for start, value in DATA.items() if block.text.startswith(start)]:
            [(name, command)] = data
            reader.save(name, block.text)
            runnable.append(Block("sh", command, ""))
        elif not block.text.lstrip().startswith(tuple(BLOCKS_NOT_RUN)):
            runnable.append(block)
    for block in runnable:
        reader.follow(block)


@every_release
def test_the_example_package_is_played_audited_and_evaluated(release, tmp_path, cli):
    package, page = release / "expenses", pages_of(release)["new-environment.md"]
    [documented] = [each.text for each in blocks_in(page) if each.language == "toml"]
    project = tomllib.loads((package / "pyproject.toml").read_text())["project"]
    assert tomllib.loads(documented)["project"]["entry-points"] == project["entry-points"]

    site = install_package(package, tmp_path / "site")
    cli("play", "expenses", input="approve\n" * 5, PYTHONPATH=site)
    cli("audit", "expenses", "--seeds", "20", PYTHONPATH=site)
    evaluation = json.loads(cli("eval", "expenses", "--agent", "baseline", "--json", PYTHONPATH=site).stdout)
    assert 0 < evaluation["summary"]["overall"]["mean_score"] < 1
