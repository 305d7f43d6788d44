"""The programs that `scripts/install-deploy-tools` and `make peers` bring."""

import subprocess

from tests.support.processes import environment
from tests.support.programs import ROOT

TOOLS = ROOT / ".venv/deploy-tools/bin"
OPENENV = ROOT / ".venv/peers/openenv/bin"


def run(*command, status=0, variables=None, **settings):
    done = subprocess.run(command, env=environment(variables or {}), capture_output=True, text=True, **settings)
    assert done.returncode == status, done.stdout + done.stderr
    return done
