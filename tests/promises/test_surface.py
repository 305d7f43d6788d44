"""A release's exported names and routes stay. docs/compatibility.md says what to do when one of these fails."""

import json
from pkgutil import resolve_name
from typing import Literal

import pytest
from fastapi import FastAPI
from pydantic import create_model

import opsgym
from tests.promises.stores import unpack
from tests.promises.surface import breaking_changes, every_release
from tests.support.api import Api, ok


@every_release
def test_every_exported_name_can_still_be_imported(release):
    names = (release / "exports.txt").read_text().split()
    assert "opsgym.make" in names
    for name in {*names, *(f"opsgym.{each}" for each in opsgym.__all__)}:
        assert resolve_name(name) is not None


@every_release
def test_no_route_parameter_or_field_is_removed_or_newly_required(release, local):
    with Api(local.url) as api:
        for path, released in json.loads(unpack(release / "openapi.json.gz")).items():
            assert released["paths"]
            assert breaking_changes(released, ok(api.get(path))) == []


def document(body=None, reply=None, query=False):
    """The OpenAPI document of one route, with some fields changed, or removed by None."""
    fields = {"kind": (Literal["a", "b"], ...), "size": (int, 1)}
    request_type, reply_type = (
        create_model(name, **{key: each for key, each in (fields | (changes or {})).items() if each})
        for name, changes in (("Body", body), ("Reply", reply))
    )

    def plain(body: request_type) -> reply_type: ...
    def with_query(body: request_type, more: int) -> reply_type: ...

    (app := FastAPI()).post("/")(with_query if query else plain)
    return app.openapi()


@pytest.mark.parametrize(
    ("change", "found"),
    [
        ({"body": {"more": (int, 0)}, "reply": {"more": (int, ...), "kind": (Literal["a", "b", "c"], ...)}}, []),
        ({"query": True}, ["required: POST / more"]),
        ({"body": {"size": (int, ...)}}, ["required: POST / body size"]),
        ({"body": {"size": None}}, ["removed: POST / body size"]),
        ({"body": {"kind": (Literal["a", "c"], ...)}}, ["removed: POST / body kind =b"]),
        ({"reply": {"size": None}}, ["removed: POST / 200 size"]),
    ],
)
def test_additions_pass_and_breaking_changes_are_found(change, found):
    assert breaking_changes(document(), document(**change)) == found
