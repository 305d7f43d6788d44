"""What `opsgym space` writes. OpenEnv's own checks of it are in tools/test_space.py."""

import re
import subprocess
import sys
import tomllib
import zipfile

import pytest
import yaml

from tests.support.processes import install_package
from tests.support.programs import ROOT


def install(wheels, target):
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-index", "--no-compile", "--target"]
    subprocess.run([*command, target, *wheels], check=True, capture_output=True)


def contents(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist() if not name.endswith("/RECORD")}


@pytest.mark.slow
def test_the_wheels_hold_the_code_that_runs_here_and_nothing_is_installed_by_its_name(cli, tmp_path):
    site = install_package(ROOT / "examples/expenses", tmp_path / "site")
    cli("space", "expenses", "first", PYTHONPATH=site)
    wheels = sorted((tmp_path / "first/wheels").iterdir())
    named = re.search("constraints.txt (.*)", re.search("^RUN.*", (tmp_path / "first/Dockerfile").read_text(), re.M)[0])
    assert named[1].split() == [f"./wheels/{each.name}" for each in wheels] and len(wheels) == 2
    pins = (tmp_path / "first/constraints.txt").read_text()
    assert "hiredis==" in pins and "opsgym" not in pins and "pytest" not in pins

    source = {name: data for name, data in contents(wheels[0]).items() if ".dist-info/" not in name}
    for package in tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"][
        "packages"
    ]:
        for path in (ROOT / package).rglob("*"):
            if path.is_file() and "__pycache__" not in path.parts:
                assert source.pop(path.relative_to((ROOT / package).parent).as_posix()) == path.read_bytes()
    assert source == {}

    # Installed from those wheels, and so not editable, it packs the same ones.
    install(wheels, tmp_path / "installed")
    cli("space", "expenses", "second", PYTHONPATH=tmp_path / "installed")
    assert [contents(tmp_path / "second/wheels" / each.name) for each in wheels] == [contents(each) for each in wheels]


def test_it_takes_a_config_and_replaces_only_its_own_folder(cli, tmp_path):
    (tmp_path / "mine.yaml").write_text("max_steps: 7")
    for occupied in (".", "mine.yaml"):
        cli("space", "spatial", occupied, status=1)
    assert (tmp_path / "mine.yaml").read_text() == "max_steps: 7" and not (tmp_path / "Dockerfile").exists()
    assert "spatial" in cli("space", "spacial", "out", status=1).stderr and not (tmp_path / "out").exists()
    cli("space", "spatial", "out")
    cli("space", "spatial", "out", "--config", "mine.yaml")
    assert yaml.safe_load((tmp_path / "out/config.yaml").read_text()) == {"spatial": {"max_steps": 7}}
