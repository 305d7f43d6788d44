"""The tasks, and how a queue is generated. Each ticket's labels are independent of the others'."""

from random import Random

from opsgym import Task
from opsgym.envs.tickets.models import Case
from opsgym.envs.tickets.ticket_generator import draw_case
from opsgym.envs.triage.models import State

TASKS = {
    "urgency_classification": Task("Give each of 5 tickets its urgency.", "easy", 10),
    "department_routing": Task("Send each of 6 tickets to its department.", "medium", 18),
    "full_triage": Task("Classify, route, escalate, answer and resolve 5 tickets.", "hard", 40),
}


def with_full_queue(rng: Random, state: State, queue: list[Case]) -> State:
    job = state.job
    while len(state.closed) + len(queue) < job.tickets:
        queue.append(draw_case(rng, state.split, queue, gaps_in="urgency" if "urgency" in job.parts else "department"))
    return state.replace(queue=tuple(queue))
