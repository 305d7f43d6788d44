from pathlib import Path

import pytest

from opsgym import InvalidInput
from opsgym_cli.evaluation.request import read_arguments

PROMPT = "Soyez précis.\n\n{rules}"


def prompt_of(given):
    return read_arguments("logistics", {"system_prompt": given}, None).request.system_prompt


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "prompts").mkdir()
    return tmp_path


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
@pytest.mark.parametrize("name", ["prompt.txt", "prompts/v2", "the prompt that I like best"])
def test_a_prompt_that_names_a_file_is_that_files_text(folder, name, encoding, newline):
    Path(name).write_text(f"{PROMPT}\n", encoding, newline=newline)
    assert prompt_of(name) == prompt_of(str(folder / name)) == PROMPT


def test_an_evaluation_file_finds_its_prompt_beside_it(folder):
    Path("prompts/night.yaml").write_text("env: logistics\nsystem_prompt: prompt.md")
    Path("prompts/prompt.md").write_text(PROMPT, "utf-8")
    assert read_arguments("prompts/night.yaml", {}, None).request.system_prompt == PROMPT


@pytest.mark.parametrize(
    "name", ["promt.txt", "@p.j2", "my prompt.md", "./p", "~/no/p", "prompts/v3", "nowhere/v3", "prompts", "-"]
)
def test_a_prompt_that_names_no_readable_file_is_refused(folder, name):
    with pytest.raises(InvalidInput, match=r"No such file|Is a directory"):
        prompt_of(name)


@pytest.mark.parametrize(("content", "cause"), [(b" \r\n", "empty"), (b"PK\x03\x04\x00", "text file")])
def test_a_prompt_file_with_no_text_is_refused(folder, content, cause):
    Path("prompt.txt").write_bytes(content)
    with pytest.raises(InvalidInput, match=cause):
        prompt_of("prompt.txt")


@pytest.mark.parametrize(
    "text", ["Think.", "/no_think", "Answer yes/no", "Be brief. {rules}", "简洁。", "word " * 100, PROMPT]
)
def test_any_other_prompt_is_itself(folder, text):
    assert prompt_of(text) == text
