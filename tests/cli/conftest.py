import os

import pytest

from opsgym_cli import env_vars
from tests.support.processes import environment


@pytest.fixture
def variables(monkeypatch):
    """Gives this process environment variables with no opsgym setting among them, and no `.env` loaded."""
    monkeypatch.setattr(os, "environ", environment({}))
    monkeypatch.setattr(env_vars, "_in_file", {})
    monkeypatch.setattr(env_vars, "_added", set())
    return os.environ


@pytest.fixture
def write_dotenv(tmp_path):
    def write(**values):
        (path := tmp_path / ".env").write_text("".join(f"{name}={value}\n" for name, value in values.items()))
        return path

    return write
