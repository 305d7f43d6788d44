"""The facts that a running deployment shows: routes, exports, metrics and SQL views."""

import json
import re

from prometheus_client.parser import text_string_to_metric_families

from opsgym import registry
from tests.promises import schemas
from tests.support.api import TELL, TRACK, Api, ok
from tests.support.programs import ROOT
from tests.support.sockets import Socket


def facts(stack):
    url = stack.bare_url.replace("://", f"://:{stack.new_key('--project', 'monitoring')['key']}@")
    with Api(url) as api:
        yield from routes("", ok(api.get("/openapi.json")))
        for env in registry.names():
            document = ok(api.get(f"/envs/{env}/openapi.json"))
            document["components"]["schemas"]["Action"] = {}  # each is pinned with its environment
            yield from routes("/envs/{env}", document)
        yield from _exports(api)
        with Socket(url) as socket:
            socket.refused("step", TRACK)  # a series shows its labels only once it has counted something
        yield from _metrics("gateway", api)
    with Api(f"http://127.0.0.1:{stack['worker'].command[-1]}") as worker:
        yield from _metrics("worker", worker)
    yield from _views(stack)
    yield from _error_codes()


def routes(prefix, document):
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            subject = f"route {prefix}{path} {method.upper()}"
            yield subject, [f"operation {operation['operationId']}"]
            for each in operation.get("parameters", ()):
                name = f"{each['in']} {each['name']}"
                yield subject, [f"needs {name}"] if each.get("required") else []
                yield from schemas.taken(f"{subject} {name}", each["schema"], document)
            body = operation.get("requestBody", {})
            yield subject, ["needs a body"] if body.get("required") else []
            for each in body.get("content", {}).values():
                yield from schemas.taken(f"{subject} body", each["schema"], document)
            for status, reply in operation["responses"].items():
                place = "route problem" if status.endswith("XX") else f"{subject} reply {status}"
                yield place, [f"as {media_type}" for media_type in reply.get("content", ())]
                for each in reply.get("content", {}).values():
                    yield from schemas.given(place, each["schema"], document)


def _exports(api):
    """A line of JSONL is the reply of GET /v1/episodes/{id}, whose inner fields are pinned there."""
    better, worse = api.start(), api.start()
    for episode, action in ((better, TRACK), (better, TELL), (worse, TELL)):
        ok(api.step(episode, action))
    for episode in (better, worse):
        ok(api.post(f"/v1/episodes/{episode}/end"))
        api.wait_stored(episode)

    def first_line(layout):
        return api.get("/v1/export", params={"format": layout}).raise_for_status().text.splitlines()[0]

    for place, name in enumerate(first_line("csv").lstrip("\ufeff").split(","), 1):
        yield f"export csv {name}", [f"column {place}"]
    for layout in ("jsonl", "sft", "dpo"):
        yield from ((f"export {layout} {name}", []) for name in json.loads(first_line(layout)))


def _metrics(role, api):
    for family in text_string_to_metric_families(api.get("/metrics").raise_for_status().text):
        if family.name.startswith("opsgym_") and not family.name.endswith("_created"):
            labels = {f"label {name}" for each in family.samples for name in each.labels}
            yield f"metric {role} {family.name}", [family.type, *labels]


def _views(stack):
    columns = "SELECT table_name, column_name, ordinal_position, data_type FROM information_schema.columns"
    for view, name, place, kind in stack.sql(f"{columns} WHERE table_name LIKE 'analysis%'"):
        yield f"view {view}.{name}", [f"column {place}", kind]


def _error_codes():
    """No document of the server's lists them, so these are the manual's."""
    for status, cell in re.findall(r"^\| (\d{3}) \|(.*)", (ROOT / "docs/rest-api.md").read_text(), re.MULTILINE):
        for code in re.findall(r"`([a-z_]+)`", re.sub(r"\(.*?\)", "", cell)):
            yield f"error {code}", [f"status {status}"]
