"""Every fenced block of the manual is run, or is in one of the three lists below."""

import re
import shutil

import pytest

from tests.docs.reader import Reader, make_history, scripted_reply
from tests.support.manual import PAGES, Block, blocks
from tests.support.programs import ROOT

pytestmark = pytest.mark.slow

# A block of data, by its page and first words: the file to save it as, and a line that then takes it.
SAVED = {
    ("commands.md", "max_steps:"): ("one.yaml", "opsgym play logistics --config one.yaml"),
    ("commands.md", "logistics:"): ("several.yaml", "opsgym serve --config several.yaml"),
    ("datasets.md", "message,"): ("tickets.csv", ""),
    ("evaluations.md", "env:"): ("night.yaml", ""),
    ("environments/supply.md", '{"central_action"'): (
        "action.json",
        "curl localhost:8000/envs/supply/reset -d {} && curl localhost:8000/envs/supply/step -d @action.json",
    ),
}
# A block that is not run here: the test that runs it, or why none does.
ELSEWHERE = {
    ("agents.md", "import os"): "tests/cli/test_own_agent.py",
    ("agents.md", "export OPENAI_BASE_URL"): "tests/cli/test_own_agent.py",
    ("agents.md", "ENV_BASE_URL"): "tests/cli/evaluation/test_external.py",
    ("architecture.md", "agents"): "It is a drawing",
    ("deployment.md", "apiVersion:"): "tests/deploy/tools/test_kubernetes.py",
    ("harnesses.md", "inspect eval"): "tests/peers/test_harnesses.py",
    ("openenv.md", "from openenv"): "tests/peers/test_stock_clients.py",
    ("operations.md", "rule_files:"): "tests/deploy/tools/test_alerts.py",
    ("training.md", "from datasets"): "tests/train/test_factory_in_trl.py",
}
# A command that is only checked (see commands.py): the pages that have it, and why.
NOT_RUN = {
    "make": ("../README deployment", "It installs, or runs these very tests"),
    "pip": ("evaluations new-environment training", "It needs a package index"),
    "docker": ("deployment operations", "It needs an engine. tests/deploy/test_backup.py runs the dump"),
    "kind": ("deployment", "It needs a cluster"),
    "kubectl": ("deployment", "It needs a cluster. tests/deploy/tools/test_kubernetes.py applies the same trees"),
    "cat": ("deployment", "tests/deploy/tools/test_kubernetes.py writes that file"),
    "openssl": ("deployment", "The same"),
    "rm": ("deployment", "The same"),
    "openenv": ("openenv", "It uploads. tests/deploy/tools/test_space.py does all that comes before"),
    "transformers": ("evaluations", "It downloads a model"),
    "opsgym train": ("training", "It takes hours. tests/train/test_commands.py trains a tiny model"),
    "opsgym eval .*runs/": ("training", "It needs the trained weights"),
    r"opsgym \w+ expenses": ("new-environment", "tests/examples/test_expenses.py installs the package for it"),
}


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    return make_history(tmp_path_factory.mktemp("history"))


@pytest.fixture
def reader_of(history, tmp_path, cli, serve, model, monkeypatch):
    file, ids = history
    shutil.copy(file, tmp_path / "history.sqlite")
    model.script = scripted_reply
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples/expenses")

    def reader_of(page):
        not_run = [each for each, (pages, _) in NOT_RUN.items() if page.removesuffix(".md") in pages.split()]
        return Reader(tmp_path, cli, serve, model, ids, not_run)

    return reader_of


def entry(table, page, block):
    text = block.text.lstrip()
    return next((value for (name, start), value in table.items() if name == page and text.startswith(start)), ())


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)])
def test_the_examples_run(page, reader_of):
    reader, queue = reader_of(page), []
    for block in blocks(page):
        if saved := entry(SAVED, page, block):
            reader.save(saved[0], block.text)
            queue.append(Block("sh", saved[1], ""))
        elif not entry(ELSEWHERE, page, block):
            queue.append(block)
    for block in queue:
        reader.follow(block)
    assert reader.unmet == set(), "NOT_RUN names commands that this page no longer has"


def test_no_block_is_overlooked_and_the_lists_name_what_exists():
    for page, text in PAGES.items():
        assert len(re.findall("```|~~~", text)) == 2 * len(blocks(page)), page
    for page, start in [*SAVED, *ELSEWHERE]:
        assert sum(block.text.lstrip().startswith(start) for block in blocks(page)) == 1, (page, start)
    for (page, _), reason in ELSEWHERE.items():
        assert not reason.startswith("tests/") or page in (ROOT / reason).read_text(), reason
    for path in re.findall(r"tests/\S+\.py", str(NOT_RUN)):
        assert (ROOT / path).exists(), path


@pytest.mark.parametrize(
    ("language", "text", "complaint"),
    [
        ("sh", "opsgym episodes list --no-such-flag", "No such option"),
        ("sh", "opsgym train all spatial --no-such-flag", "No such option"),
        ("sh", "curl localhost:8000/v1/no-such-route", "404"),
        ("sh", "no-such-program", "not found"),
        ("sh", "OPSGYM_LEASE_SECONDS=soon", "LEASE_SECONDS"),
        ("yaml", "new: block", "how this block is checked"),
        ("python", "print('scheme://elsewhere')", "not the test's own"),
    ],
)
def test_a_broken_or_unlisted_example_fails(reader_of, language, text, complaint):
    with pytest.raises(Exception, match=complaint):
        reader_of("../README.md").follow(Block(language, text, ""))
