"""A queue of tickets, each drawn without regard to the labels of the others."""

from random import Random

from opsgym.envs.tickets import Case, draw_case, with_other_figure
from opsgym.envs.triage.models import State
from opsgym.types import Scenario


def generate(scenario: Scenario) -> State:
    empty = State(task=scenario.task, split=scenario.split, queue=())
    return _filled(scenario.rng(), empty, [])


def with_other_answers(state: State, rng: Random) -> State | None:
    """Other tickets behind this one, and another figure behind it unless a reward has already told of that."""
    if not state.queue:
        return None
    current = state.queue[0] if state.marks else with_other_figure(rng, state.split, state.queue[0])
    return _filled(rng, state, [current])


def _filled(rng: Random, state: State, queue: list[Case]) -> State:
    job = state.job
    while len(state.closed) + len(queue) < job.tickets:
        queue.append(draw_case(rng, state.split, queue, gaps_in="urgency" if "urgency" in job.parts else "department"))
    return state.replace(queue=tuple(queue))
