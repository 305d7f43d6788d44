"""However the command ends, it prints at most one line of error."""

import os
import subprocess
import sys
import tomllib

import pytest

import opsgym
from tests.support.processes import OPSGYM, environment
from tests.support.programs import ROOT


def test_the_version_is_the_packages(cli):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert (cli("--version").stdout, opsgym.__version__) == (f"opsgym {version}\n", version)


def test_help_loads_no_models_and_no_client():
    code = "import sys; from opsgym_cli.app import app; app(['--help'], standalone_mode=False); print(*sys.modules)"
    said = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert {"leaderboard", "opsgym_cli.commands.train"} <= said
    assert not {"pydantic", "httpx", "yaml"} & said


def test_a_bare_command_prints_its_help_and_no_error(cli):
    done = cli("episodes", status=2)
    assert "aggregates" in done.stdout and not done.stderr


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("evl", "Did you mean 'eval'? See `opsgym --help`."),
        ("eval", "Missing argument 'ENV'. See `opsgym eval --help`."),
        ("eval logistics --episodes many", "'--episodes'"),
        ("eval logistics --split dev", "validation"),
        ("serve --port 99999", "65535"),
        ("episodes list --agnt x", "--agent"),
    ],
)
def test_a_misused_flag_gets_one_line(cli, command, said):
    [line] = cli(*command.split(), status=2).stderr.splitlines()
    assert line.startswith("Error: ") and said in line


def test_ctrl_c_during_the_imports_is_quiet(cli, tmp_path):
    (tmp_path / "typer.py").write_text("import signal; signal.raise_signal(signal.SIGINT)")
    assert cli("episodes", "list", status=130, PYTHONPATH=tmp_path).stderr == ""


def failing_output(command, stdout, folder):
    variables = environment({"OPSGYM_DATA_DIR": folder})
    done = subprocess.run([OPSGYM, *command], env=variables, cwd=folder, stdout=stdout, stderr=subprocess.PIPE)
    return done.returncode, done.stderr.decode()


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_closed_pipe_is_quiet_and_any_other_failed_write_is_named(local, tmp_path, flags):
    command = ["evaluations", "list", "--agent", "nobody", "--url", local.url, *flags]
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as closed, (ROOT / "LICENSE").open() as read_only:
        assert failing_output(command, closed, tmp_path) == (1, "")
        assert failing_output(command, read_only, tmp_path) == (1, "Error: Bad file descriptor.\n")


def test_a_pipe_gets_utf_8_whatever_the_code_page(cli):
    cli("keys", "create", "鍵")
    assert "鍵" in cli("keys", "list", PYTHONIOENCODING="cp1252").stdout


def test_a_tilde_that_names_no_user_is_part_of_the_files_name(cli, tmp_path):
    assert "~nobody-here/x" in cli("eval", "spatial", "--config", "~nobody-here/x", status=1).stderr
    cli("eval", "spatial", "--episodes", "1", "--output", "~out.json")
    assert (tmp_path / "~out.json").is_file()
