"""Records this version's public surface and stored data, for later versions' tests: python -m tests.promises"""

import argparse
import shutil
import tempfile
from pathlib import Path

import opsgym
from tests.promises import recording, surface
from tests.promises.stores import Stores
from tests.support import databases
from tests.support.api import Api
from tests.support.deployment import Deployment
from tests.support.model import ScriptedModel
from tests.support.processes import forking
from tests.support.programs import ROOT

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--again", action="store_true", help="Replace those of a version that is not yet released.")
release = surface.RELEASES / opsgym.__version__
if not parser.parse_args().again and release.exists():
    parser.error(f"{opsgym.__version__} is recorded. Raise the version, or pass --again if it is not yet released.")

with forking(), tempfile.TemporaryDirectory() as scratch:
    model, folder = ScriptedModel(), Path(scratch)
    (made := folder / "release").mkdir()
    with Deployment({"OPSGYM_MODELS": model.setting()}, {"OPSGYM_DRAIN_SECONDS": 0}) as stack:
        with Api(stack.url) as api:
            surface.record(ROOT, api, made)
        for kind in databases.KINDS:
            with Stores(stack, kind, folder, model) as stores:
                recording.record(stores, model, made / kind)
    shutil.copytree(made, release, dirs_exist_ok=True)
print(f"Wrote {release}")
