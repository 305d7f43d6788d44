import subprocess
import sys

import pytest

from tests.support.processes import environment

# None in sys.modules makes an import fail, whether or not the package is installed.
WITHOUT = "import sys; sys.modules['torch'] = None; import opsgym.training; from opsgym_cli.main import main; main()"


@pytest.mark.parametrize("command", ["train all spatial --output run", "eval spatial --weights run"])
def test_a_command_that_needs_the_extra_says_so_in_one_line(command, tmp_path):
    variables = environment({"OPSGYM_DATA_DIR": tmp_path / "data"})
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT, *command.split()], env=variables, cwd=tmp_path, capture_output=True, text=True
    )
    [line] = done.stderr.splitlines()
    assert done.returncode == 1 and "pip install '.[train]'" in line and not (tmp_path / "run").exists()


def test_training_that_could_not_be_evaluated_is_refused_before_it_starts(cli):
    done = cli("train", "all", "spatial", "--output", "run", status=1, OPSGYM_BROKER_URL="redis://127.0.0.1:1/1")
    assert "Unset OPSGYM_BROKER_URL" in done.stderr
