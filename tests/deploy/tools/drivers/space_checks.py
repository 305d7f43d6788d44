"""For each folder and URL on standard input: OpenEnv's checks, its staging for a push, and the folder's own client."""

import importlib
import json
import sys
import tempfile
from pathlib import Path

from openenv.cli.__main__ import app
from openenv.cli.commands.push import (
    DEFAULT_PUSH_IGNORE_PATTERNS,
    _prepare_staging_directory,
    _validate_openenv_directory,
)
from typer.testing import CliRunner

sys.dont_write_bytecode = True


def check(folder, url, reset, actions):
    folder = Path(folder)
    for arguments in ([str(folder)], [str(folder), "--level", "static"], ["--url", url]):
        done = CliRunner().invoke(app, ["validate", *arguments])
        assert done.exit_code == 0, done.output
    # All that `openenv push` does before it logs in and uploads.
    name, _ = _validate_openenv_directory(folder)
    with tempfile.TemporaryDirectory() as staging:
        _prepare_staging_directory(folder, name, Path(staging), DEFAULT_PUSH_IGNORE_PATTERNS)
        staged = sorted(str(each.relative_to(staging)) for each in Path(staging).rglob("*"))
        readme = (Path(staging) / "README.md").read_text()
    sys.path.insert(0, str(folder.parent))
    package = importlib.import_module(folder.name)
    with getattr(package, package.__all__[0])(base_url=url).sync() as env:
        env.reset(**reset)
        rewards = [env.step(action).reward for action in actions]
    return {"staged": staged, "readme": readme, "rewards": rewards}


print(json.dumps([check(**job) for job in json.load(sys.stdin)]))
