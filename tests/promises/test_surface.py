"""What a release has made public stays. docs/compatibility.md says what to do when one of these fails."""

from abc import ABC, abstractmethod
from typing import Annotated, Literal

import pytest
import typer
from fastapi import FastAPI
from pydantic import Field, create_model

import opsgym
from tests.promises import commands, facts, library, server, surface

PINS = {path.parent.name: facts.read(path.read_text()) for path in surface.RELEASES.glob("*/surface.txt")}


@pytest.fixture(scope="module")
def now(deployed):
    return surface.of(deployed)


def test_every_release_keeps_its_promises(now):
    assert PINS
    assert [f"{release}: {each}" for release, pinned in PINS.items() for each in facts.broken(pinned, now)] == []


def test_each_kind_of_name_is_pinned_and_its_removal_is_caught(now):
    subjects = (
        "python opsgym.make(task)",
        "python opsgym.Client.step(turn)",
        "python opsgym.gym.GymEnv",
        "command opsgym eval --episodes",
        "route /v1/episodes POST body.seed",
        "route /v1/episodes/{id} GET reply 200.steps[].info.valid",
        "route /envs/{env}/step POST",
        "error episode_over",
        "setting OPSGYM_REDIS_URL",
        "environment logistics task order_tracking",
        "environment logistics config.rewards.completion",
        "view analysis_steps.reward",
        "export csv score",
        "export dpo chosen",
        "metric gateway opsgym_step_seconds",
        "metric worker opsgym_model_tokens",
    )
    for subject in subjects:
        assert f"{subject} is gone" in facts.broken(PINS["0.1.0"], {each: now[each] for each in now.keys() - {subject}})


def test_a_method_that_is_really_removed_is_caught(monkeypatch):
    pinned = {subject: each for subject, each in PINS["0.1.0"].items() if subject.startswith("python ")}
    monkeypatch.delattr(opsgym.Env, "fork")
    assert facts.broken(pinned, facts.gathered(library.facts())) == ["python opsgym.Env.fork is gone"]


def breaks(before, after):
    pinned = facts.read(facts.write(facts.gathered(before)))
    return bool(facts.broken(pinned, facts.gathered(after)))


@pytest.mark.parametrize(
    ("changed", "is_break"),
    [
        (lambda a, b="x; y", c=None, *, d=1, e=2: 0, False),
        (lambda a=0, b="x; y", d=1: 0, False),
        (lambda a, b="x; y": 0, True),
        (lambda renamed, b="x; y", *, d=1: 0, True),
        (lambda a, c=None, b="x; y", *, d=1: 0, True),
        (lambda a, *, b="x; y", d=1: 0, True),
        (lambda a, b="x; z", *, d=1: 0, True),
        (lambda a, b="x; y", *, d=1, e: 0, True),
    ],
)
def test_a_function_may_only_gain_what_is_optional(changed, is_break):
    assert breaks(library.of("f", lambda a, b="x; y", *, d=1: 0), library.of("f", changed)) == is_break


@pytest.mark.parametrize(
    ("members", "is_break"),
    [
        ({"more": lambda self: 0}, False),
        ({"more": abstractmethod(lambda self: 0)}, True),
        ({"__annotations__": {"more": int}}, True),
        ({"hook": lambda self, more=0: 0}, True),
    ],
)
def test_a_class_may_ask_nothing_new_of_its_subclasses(members, is_break):
    before, after = (type("Base", (ABC,), {"hook": lambda self: 0} | each) for each in ({}, members))
    assert breaks(library.of("c", before), library.of("c", after)) == is_break


def command(function):
    (app := typer.Typer(add_completion=False)).command()(function)
    return commands.of("c", typer.main.get_command(app))


def test_a_command_may_only_gain_what_is_optional():
    def before(name: str, sort: Literal["a", "b"] = "a"): ...
    def wider(renamed: str, sort: Literal["a", "b", "c"] = "a", more: int = 0): ...
    def fewer_choices(name: str, sort: Literal["a"] = "a"): ...
    def no_flag(name: str): ...
    def new_argument(name: str, more: str, sort: Literal["a", "b"] = "a"): ...
    def required_flag(name: str, more: Annotated[int, typer.Option()], sort: Literal["a", "b"] = "a"): ...

    changes = wider, fewer_choices, no_flag, new_argument, required_flag
    assert [breaks(command(before), command(each)) for each in changes] == [False, True, True, True, True]


FIELDS = {"kind": (Literal["a", "b"], ...), "size": (int, Field(1, le=10))}


def route(body=None, reply=None, query=False):
    """One route, with some of its fields changed, or removed by None."""
    taken, given = (
        create_model(name, **{key: each for key, each in (FIELDS | (changes or {})).items() if each})
        for name, changes in (("Body", body), ("Reply", reply))
    )

    def plain(body: taken) -> given: ...
    def with_query(body: taken, more: int) -> given: ...

    (app := FastAPI()).post("/", operation_id="ask")(with_query if query else plain)
    return server.routes("", app.openapi())


@pytest.mark.parametrize(
    ("change", "is_break"),
    [
        ({"body": {"more": (int, 0)}, "reply": {"more": (int, ...)}}, False),
        ({"body": {"kind": (str, "a"), "size": (float | None, Field(1, le=11))}}, False),
        ({"reply": {"kind": (Literal["a", "b", "c"], ...)}}, False),
        ({"query": True}, True),
        ({"body": {"more": (int, ...)}}, True),
        ({"body": {"size": None}}, True),
        ({"body": {"size": (int, Field(1, le=9))}}, True),
        ({"body": {"size": (int, Field(1, ge=0, le=10))}}, True),
        ({"body": {"size": (int, Field(2, le=10))}}, True),
        ({"body": {"kind": (Literal["a"], ...)}}, True),
        ({"reply": {"size": None}}, True),
        ({"reply": {"size": (int | None, 1)}}, True),
        ({"reply": {"kind": (Literal["a"], ...)}}, True),
        ({"reply": {"kind": (Literal["a", "b"], "a")}}, True),
    ],
)
def test_a_route_may_take_more_and_must_give_no_less(change, is_break):
    assert breaks(route(), route(**change)) == is_break
