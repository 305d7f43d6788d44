import json

import pytest

from opsgym import InvalidInput
from opsgym_cli.config_files import read_config, read_text
from tests.support.api import TELL, TRACK, Api, ok

PLAIN = "# café\nmax_steps: 10\nrewards:\n  completion: 2\n  invalid: -0.5\n"
SAME = {
    "windows": PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": PLAIN.encode("utf-16"),
    "legacy": PLAIN.encode("cp1252"),
    "pasted": PLAIN.replace("  ", "\xa0\xa0").encode(),
    "spelt otherwise": b"---\nmax_steps: 010\nrewards: {completion: '2', invalid: -5e-1}",
    "json": b'{"max_steps": 10, "rewards": {"completion": 2, "invalid": -0.5}}',
    "in sections": b"spatial:\nlogistics:\n  max_steps: 10\n  rewards: {completion: 2, invalid: -.5}\n",
}


BAD = {
    "rewards:\n  completed: 2": "'rewards.completed'. Valid fields: progress",
    "rewards:\n  completion: -1": "rewards.completion",
    "rewards:\n  completion: 0,5": "rewards.completion",
    "rewards:\n  completion: yes": "rewards.completion",
    "rewards:\n  completion: .nan": "rewards.completion",
    "rewards:\n\tcompletion: 2": "line 2: indent with spaces",
    "max_steps: 5\nmax_steps: 6": "Line 2 sets 'max_steps' again",
    "max_steps=5": "keys and values",
    "logistics:\nmax_steps: 5": "'max_steps' must be indented",
    "spatial: {nope: 1}": "'nope'",
    "\x00\x01": "text file",
    "a: &a [*a]": "nests too deeply",
    "a: &a [1,1,1,1]\n"
    + "".join(f"{b}: &{b} [{f'*{a},' * 9}]\n" for a, b in zip("abcdefg", "bcdefgh", strict=True)): "100,000",
    "#" * (2**20 + 1): "1,048,576 bytes",
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_a_config_reads_the_same_however_it_was_saved(tmp_path, content):
    (path := tmp_path / "config.yaml").write_bytes(content)
    assert read_config(path, "logistics") == {"max_steps": 10, "rewards": {"completion": 2, "invalid": -0.5}}


@pytest.mark.parametrize(("content", "cause"), BAD.items(), ids=[each[:30] for each in BAD])
def test_a_bad_config_names_its_file_and_its_cause(tmp_path, content, cause):
    (path := tmp_path / "config.yaml").write_text(content)
    with pytest.raises(InvalidInput) as refusal:
        read_config(path, "logistics")
    assert str(refusal.value).startswith(f"{path}: ") and cause in str(refusal.value)


def test_an_evaluation_takes_a_config_file(cli, local, tmp_path):
    (path := tmp_path / "config.yaml").write_text("max_steps: 1")
    result = json.loads(
        cli("eval", "logistics", "--episodes", "1", "--config", path, "--json", "--url", local.url).stdout
    )
    assert result["summary"]["overall"]["endings"] == {"step_limit": 4}


def test_a_request_overrides_a_servers_config_key_by_key(serve, tmp_path):
    (path := tmp_path / "config.yaml").write_text("logistics:\n  rewards: {progress: 1, completion: 5}")
    api = Api(serve("--config", path).url)
    episode = api.start(config={"rewards": {"completion": 2}})
    assert [ok(api.step(episode, action))["reward"] for action in (TRACK, TELL)] == [1.2, 3.55]
    assert ok(api.get("/v1/envs/logistics"))["config"]["rewards"]["completion"] == 5
    assert api.finished(api.submit("noop", episodes=1))["plan"][0]["config"]["rewards"]["completion"] == 5


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["KEY=pä$$wörd§§°°^^", "Añade €5, ¡ya!", "Use ½ or ¼ ± 2°"])
def test_short_text_with_many_symbols_is_read_in_each_encoding(tmp_path, text, encoding):
    (path := tmp_path / "text").write_bytes(text.encode(encoding))
    assert read_text(path) == text
