"""Reads back all that some stores hold, as a user can."""

import csv
import io
import json

from tests.support.api import ok

_VIEWS = {
    "analysis_episodes": "id",
    "analysis_steps": "episode, step",
    "analysis_causes": "episode, code, step, message",
    "analysis_evaluations": "id",
}


def everything(stores, api, paths):
    table = api.get("/v1/export?format=csv&with_errored=true").raise_for_status().text
    return {
        "replies": {path: ok(api.get(path)) for path in paths},
        "csv": list(csv.DictReader(io.StringIO(table))),
        "views": {view: stores.sql(f"SELECT * FROM {view} ORDER BY {order}") for view, order in _VIEWS.items()},
        "keys": json.loads(stores.opsgym("keys", "list", "--json")),
    }


def without_additions(now, recorded):
    """`now`, less the fields that later versions have added."""
    if isinstance(now, dict) and isinstance(recorded, dict):
        return {name: without_additions(now[name], each) for name, each in recorded.items() if name in now}
    if isinstance(now, list) and isinstance(recorded, list) and len(now) == len(recorded):
        return list(map(without_additions, now, recorded))
    return now
