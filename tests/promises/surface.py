"""Records what a release makes public, and finds what a later OpenAPI document has broken."""

import json
import re
import shutil
from functools import reduce
from importlib import import_module
from operator import getitem
from pathlib import Path

import pytest

from tests.promises.stores import pack
from tests.support.api import ok
from tests.support.manual import FENCED

RELEASES = Path(__file__).with_name("releases")
RELEASE_FOLDERS = sorted(RELEASES.iterdir())
every_release = pytest.mark.parametrize("release", RELEASE_FOLDERS, ids=lambda path: path.name)
OPENAPI_PATHS = ("/openapi.json", "/envs/logistics/openapi.json")


def record(checkout, api, release):
    """Writes the exports, the OpenAPI documents, the manual's examples and the example package to `release`."""
    exports = [f"opsgym.{name}" for name in import_module("opsgym").__all__]
    exports += ["opsgym.__version__", "opsgym.gym.GymEnv", "opsgym.training.EnvironmentFactory"]
    (release / "exports.txt").write_text("\n".join(exports) + "\n")
    pack(release / "openapi.json.gz", json.dumps({path: ok(api.get(path)) for path in OPENAPI_PATHS}))
    pages = (checkout / "README.md", *sorted(checkout.glob("docs/**/*.md")))
    (release / "examples.md").write_text("\n".join(filter(None, map(_examples, pages))), "utf-8")
    shutil.copytree(checkout / "examples/expenses", release / "expenses", ignore=shutil.ignore_patterns("__pycache__"))


def _examples(page):
    """A page's fenced blocks, each after the command that the paragraph before it names, if there is one."""
    text, parts = page.read_text("utf-8"), []
    for block in FENCED.finditer(text):
        lead = text[: block.start()].rstrip().rpartition("\n\n")[2]
        parts += [*re.findall(r"`opsgym (?:play|serve)\b[^`]*`", lead)[:1], block[0]]
    return "\n\n".join([f"# Page {page.name}", *parts]) + "\n" if parts else ""


def breaking_changes(released, today):
    """What `today` has removed from the OpenAPI document `released`, and what it newly requires of a request."""
    (offered, required), (still_offered, now_required) = _index(released), _index(today)
    removed = [f"removed: {' '.join(each)}" for each in offered - still_offered]
    demanded = [f"required: {' '.join(each)}" for each in now_required - required if each[:-1] in offered]
    return sorted(removed + demanded)


def _index(document):
    """The paths of every operation, parameter, field and enum value, and those of the required inputs."""
    offered, required = set(), set()

    def visit(path, schema, is_input, references=()):
        offered.add(path)
        if reference := schema.get("$ref"):
            if reference not in references:
                visit(path, reduce(getitem, reference.split("/")[1:], document), is_input, (*references, reference))
            return
        offered.update((*path, f"={value}") for value in schema.get("enum", ()))
        required.update((*path, name) for name in schema.get("required", ()) if is_input)
        for name, each in schema.get("properties", {}).items():
            visit((*path, name), each, is_input, references)
        nested = (schema.get("items"), schema.get("additionalProperties"))
        for each in (*schema.get("anyOf", ()), *schema.get("oneOf", ()), *nested):
            if isinstance(each, dict):
                visit(path, each, is_input, references)

    for route, operations in document["paths"].items():
        for method, operation in operations.items():
            offered.add(path := (method.upper(), route))
            for each in operation.get("parameters", ()):
                visit((*path, each["name"]), each["schema"], is_input=True)
                if each.get("required"):
                    required.add((*path, each["name"]))
            for each in operation.get("requestBody", {}).get("content", {}).values():
                visit((*path, "body"), each["schema"], is_input=True)
            for status, reply in operation["responses"].items():
                for each in reply.get("content", {}).values():
                    visit((*path, status), each["schema"], is_input=False)
    return offered, required
