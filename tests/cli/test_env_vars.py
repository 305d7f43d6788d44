import re

import pytest

from opsgym import InvalidInput
from opsgym_cli import env_vars
from tests.support.processes import free_port

ONE = ("eval", "logistics", "--task", "order_tracking", "--episodes", "1")


@pytest.mark.parametrize(
    "line",
    [
        "HF_TOKEN=hf_a",
        "export HF_TOKEN = 'hf_a'  # mine",
        "set HF_TOKEN=hf_a\r",
        '$env:HF_TOKEN = "hf_a"',
        "HF_TOKEN=\u201chf_a\u201d",
        "hf_token=hf_a\xa0",
        "HF_TOKEN=old\nPART=hf\nHF_TOKEN=${PART}_a",
        "[section]\nother: thing\n# HF_TOKEN: old\nHF_TOKEN=hf_a",
        'OPSGYM_MODELS=\'{"a": {\n"api_key_env": "OPENAI_API_KEY"}}\'\nHF_TOKEN=hf_a',
        "OTHER='HF_TOKEN\nHF_TOKEN=hf_a",
    ],
)
def test_a_dotenv_line_reads_the_same_however_it_is_written(variables, tmp_path, line):
    variables["MODEL_NAME"] = "mine"
    (path := tmp_path / ".env").write_text(f"{line}\nMODEL_NAME=theirs\nENV_SEED=\n", "utf-8-sig")
    env_vars.load_dotenv(path)
    assert (variables["HF_TOKEN"], variables["MODEL_NAME"], "ENV_SEED" in variables) == ("hf_a", "mine", False)


@pytest.mark.parametrize(
    "line", ["HF_TOKEN: hf_secret", 'HF_TOKEN="hf_secret', "HF_TOKEN\thf_secret", "HF_TOKEN,hf_secret"]
)
def test_a_bad_dotenv_line_is_named_without_its_value(variables, tmp_path, line):
    (path := tmp_path / ".env").write_text(f"HF_TOKEN=old\n\n{line}\n")
    with pytest.raises(InvalidInput, match=r"Line 3 .*HF_TOKEN") as refusal:
        env_vars.load_dotenv(path)
    assert refusal.value.code == "malformed_dotenv" and "secret" not in str(refusal.value)


def test_a_dotenv_sets_nothing_that_would_send_keys_elsewhere(variables, write_dotenv):
    url = "http://localhost:9090"
    env_vars.load_dotenv(write_dotenv(**dict.fromkeys(["http_proxy", "ALL_PROXY", "HF_ENDPOINT", "MY_KEY"], url)))
    assert [name for name, value in variables.items() if value == url] == ["MY_KEY"]


def test_another_projects_celery_broker_is_left_alone(cli):
    assert "completed" in cli(*ONE, CELERY_BROKER_URL=f"redis://127.0.0.1:{free_port()}/0").stdout


def test_a_dotenv_that_the_locale_cannot_hold_is_named(cli, tmp_path):
    (tmp_path / ".env").write_text("OPENAI_MODEL=zoë", "utf-8")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": 0, "PYTHONCOERCECLOCALE": 0}
    [line] = cli("keys", "list", status=1, **ascii_only).stderr.splitlines()
    assert line.startswith("Error: .env: ") and "UTF-8" in line


def test_a_misspelt_setting_gets_a_warning_and_other_variables_get_none(cli, tmp_path):
    (tmp_path / ".env").write_text("OPSGYM_ACESS=keys\nOPSGYM_ULR=x")
    done = cli("keys", "list", OPSGYM_DATABSE_URL="x", OPSGYM_MY_API_KEY="x", OPSGYM_API_KEY="x", OPSGYM_MAX_TRIALS=5)
    warnings = [re.findall(r"OPSGYM_(\w+)", line) for line in done.stderr.splitlines() if line.startswith("Warning")]
    assert warnings == [["ACESS", "ACCESS"], ["DATABSE_URL", "DATABASE_URL"], ["ULR", "URL"]]
