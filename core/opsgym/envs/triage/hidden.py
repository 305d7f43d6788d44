"""For the audit: what a blind guess can expect, what else the hidden answers could have been, and where prose goes."""

import math
from collections import defaultdict
from functools import cache, partial
from itertools import product
from random import Random

from opsgym.environment import Chance
from opsgym.envs.shared.chance import best_chance, guessing_chance
from opsgym.envs.tickets import DEPARTMENTS, URGENCIES, Labels, Remedy, label, with_other_figure
from opsgym.envs.tickets.drawing import outlines
from opsgym.envs.triage.config import TriageConfig
from opsgym.envs.triage.grading import HOURS_SHARE, succeeds, urgency_credit, weighted
from opsgym.envs.triage.models import ACTIONS, JOBS, Action, Job, Part, Setup, State
from opsgym.envs.triage.scenarios import filled
from opsgym.types import Json
from opsgym_services.records import Department, Urgency


def chance(env: Setup) -> Chance:
    """The best of all fixed labels, with the reply that is then likeliest. No ticket is read."""
    config, job = env.config, JOBS[env.task]
    tickets = {_outcomes(config, job, *guess) for guess in product(URGENCIES, DEPARTMENTS, (False, True))}
    return best_chance(guessing_chance([each] * job.tickets, partial(succeeds, config)) for each in tickets)


def with_other_answers(env: Setup, state: State, rng: Random) -> State | None:
    """Other tickets behind this one, and another figure behind it unless a reward has already told of that."""
    if not state.queue:
        return None
    current = state.queue[0] if state.marks else with_other_figure(rng, state.split, state.queue[0])
    return filled(rng, state, [current])


def with_prose(env: Setup, action: Json, text: str) -> Json | None:
    if "reply" not in JOBS[env.task].parts:
        return None
    spec = ACTIONS.get(Action.model_validate(action).name)
    return action | {spec.note: text} if spec and spec.note else action


@cache
def _ticket_odds() -> dict[tuple[Labels, bool], float]:
    """The probability of each ticket's labels, together with whether its figure is 0."""
    found = defaultdict[tuple[Labels, bool], float](float)
    for filed in outlines().values():
        total = math.fsum(each.weight for each in filed) * len(outlines())
        for facts, _, weight in filed:
            found[label(facts), facts.problem.measure is None] += weight / total
    return found


def _outcomes(
    config: TriageConfig, job: Job, urgency: Urgency, department: Department, escalate: bool
) -> tuple[tuple[float, float], ...]:
    """Each score of one ticket, with its probability.

    The reply has the hours of the guessed urgency, a figure of 0, which is far commoner than any other, and the next
    step that is likeliest given the rewards for the labels. Not escalating has no reward until after the reply.
    """

    def label_credits(right: Labels) -> dict[Part, float]:
        return {
            "urgency": urgency_credit(config, urgency, right.urgency),
            "routing": department == right.department,
            "escalation": escalate == right.escalate,
        }

    def rewards_seen(right: Labels) -> tuple[float, ...]:
        return tuple(credit for part, credit in label_credits(right).items() if escalate or part != "escalation")

    likelihoods = defaultdict[tuple[float, ...], defaultdict[Remedy, float]](lambda: defaultdict(float))
    for (right, no_figure), probability in _ticket_odds().items():
        likelihoods[rewards_seen(right)][right.remedy] += probability * no_figure
    next_steps = {seen: max(each, key=each.__getitem__) for seen, each in likelihoods.items()}

    scores = defaultdict[float, float](float)
    for (right, no_figure), probability in _ticket_odds().items():
        lucky = no_figure and next_steps[rewards_seen(right)] == right.remedy
        reply = lucky * (1 - HOURS_SHARE * (urgency != right.urgency))
        scores[weighted(config, job, label_credits(right) | {"reply": reply})] += probability
    return tuple(sorted((score, round(probability, 12)) for score, probability in scores.items()))
