"""An environment that raises in the method that a file names, on seed 1 or on every seed."""

import os
from pathlib import Path

from opsgym import Config, Environment, Grade, Record, Task, Transition


def fail(place, seed=1):
    if seed == 1 and Path(os.environ["FAULT_FILE"]).read_text() == place:
        raise ZeroDivisionError(f"a bug in {place}")


class State(Record):
    seed: int
    count: int = 0


class Action(Record):
    seed: int


def count(observation, rng):
    fail("policy", observation["seed"])
    try:
        fail("policy's action", observation["seed"])
    except ZeroDivisionError:
        return {"no": "action"}
    return {"seed": observation["seed"]}


class Broken(Environment):
    name, version, description = "broken", 1, "Count to two."
    tasks = {"count": Task("Count to two.", "easy", 2)}
    policies = {"reference": count}
    config_type, state_type, action_type, observation_type = Config, State, Action, State

    def rules(self):
        fail("rules")
        return "Send the seed twice."

    def generate(self, scenario):
        fail("generate", scenario.seed)
        return State(seed=scenario.seed)

    def observe(self, state, progress):
        if state.count:
            fail("observe", state.seed)
        return state

    def describe(self, observation, info):
        if info:
            fail("describe", observation["seed"])
        return str(observation["seed"])

    def action_from_call(self, name, arguments):
        fail("action_from_call", arguments["seed"])
        return arguments

    def settle(self, state, action, result, step):
        fail("settle", state.seed)
        return Transition(state.replace(count=step), {}, "Counted.", ending="completed" if step == 2 else None)

    def grade(self, state):
        fail("grade", state.seed)
        return Grade(score=state.count / 2, success=state.count == 2, breakdown={})
