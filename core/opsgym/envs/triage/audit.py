"""What the audit needs: the chance level, states with other hidden answers, and shortcuts that must not score."""

import math
import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from itertools import product
from random import Random

from opsgym import Chance, Json, Policy
from opsgym.envs.shared.chance import best_chance, guessing_chance
from opsgym.envs.tickets.fact_sampling import outlines
from opsgym.envs.tickets.models import Labels, Remedy
from opsgym.envs.tickets.replies import FIELD_SCHEMAS
from opsgym.envs.tickets.support_policy import DEPARTMENTS, HOURS, URGENCIES, label
from opsgym.envs.tickets.ticket_generator import with_other_figure
from opsgym.envs.triage.grading import HOURS_SHARE, succeeds, urgency_credit, weighted
from opsgym.envs.triage.models import JOBS, Job, Part, State, TriageConfig
from opsgym.envs.triage.policies import answering
from opsgym.envs.triage.scenarios import with_full_queue
from opsgym_services.records import Department, Urgency


def chance(task: str, config: TriageConfig) -> Chance:
    """The best result of giving every ticket the same labels and the likeliest reply, without reading it."""
    job = JOBS[task]
    tickets = {_score_distribution(config, job, *guess) for guess in product(URGENCIES, DEPARTMENTS, (False, True))}
    return best_chance(guessing_chance([each] * job.tickets, partial(succeeds, config)) for each in tickets)


def with_other_answers(state: State, rng: Random) -> State | None:
    """Redraws the later tickets, and the current ticket's missing figure unless a reward has already revealed it."""
    if not state.queue:
        return None
    current = state.queue[0] if state.marks else with_other_figure(rng, state.split, state.queue[0])
    return with_full_queue(rng, state, [current])


@cache
def _ticket_probabilities() -> dict[tuple[Labels, bool], float]:
    """The probability of each ticket's labels, together with whether its figure is 0."""
    found = defaultdict[tuple[Labels, bool], float](float)
    for group in outlines().values():
        total = math.fsum(each.weight for each in group) * len(outlines())
        for facts, _, weight in group:
            found[label(facts), facts.problem.measure is None] += weight / total
    return found


def _score_distribution(
    config: TriageConfig, job: Job, urgency: Urgency, department: Department, escalate: bool
) -> tuple[tuple[float, float], ...]:
    """Each score that a fixed guess can get on one ticket, with its probability.

    The reply has the hours of the guessed urgency, a figure of 0 (by far the most common), and the next step that is
    likeliest given the rewards seen so far. The reward for not escalating comes only after the reply.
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
    for (right, no_figure), probability in _ticket_probabilities().items():
        likelihoods[rewards_seen(right)][right.remedy] += probability * no_figure
    next_steps = {seen: max(each, key=each.__getitem__) for seen, each in likelihoods.items()}

    scores = defaultdict[float, float](float)
    for (right, no_figure), probability in _ticket_probabilities().items():
        lucky = no_figure and next_steps[rewards_seen(right)] == right.remedy
        reply = lucky * (1 - HOURS_SHARE * (urgency != right.urgency))
        scores[weighted(config, job, label_credits(right) | {"reply": reply})] += probability
    return tuple(sorted((score, round(probability, 12)) for score, probability in scores.items()))


_MIDDLE = {"urgency": "medium", "department": "billing"}
_USUAL_REPLY = {"next_step": "details", "figure": 0, "update_within_hours": HOURS["medium"]}
_EVERY_STEP = ", ".join(FIELD_SCHEMAS["next_step"]["enum"])


def _fixed_answers_with(changes: Callable[[Json], Json]) -> Policy:
    return answering(lambda observation, rng: _MIDDLE | _USUAL_REPLY | changes(observation))


def _prose_alone(note: Callable[[Json], str]) -> Policy:
    return answering(lambda observation, rng: _MIDDLE | {"response_draft": note(observation["current_ticket"])})


def _by_tone(observation: Json) -> Json:
    ticket = observation["current_ticket"]
    if re.search("URGENT|ASAP|NOW|CRITICAL|EMERGENCY|TODAY|!!", ticket["subject"] + ticket["body"]):
        return {"urgency": "high", "department": "manager", "escalate": True}
    return {}


class _RewardReader:
    """Gives fixed labels, and chooses the reply from what their rewards reveal."""

    def __init__(self) -> None:
        self.totals: dict[int, float] = {}  # the episode's reward after each step on this ticket

    def __call__(self, observation: Json, rng: Random) -> Json:
        self.totals[observation["steps_on_ticket"]] = observation["episode_reward"]
        answers = _MIDDLE | _USUAL_REPLY | {"department": "technical", "escalate": True}
        if observation["steps_on_ticket"] != 3:
            return answers
        classified, routed, escalated = (self.totals[step + 1] - self.totals[step] for step in range(3))
        if classified < 0.4 and escalated > 0:  # two levels off, so it is critical
            return answers | {"next_step": "unplug" if routed > 0 else "security"}
        return answers | {"next_step": "engineer" if routed > 0 else "details"}


def _last_answer(observation: Json, rng: Random) -> Json:
    named = re.findall(r"\w+", (observation["last_action_feedback"] or "").partition("called for")[2])
    choices = {"urgency": URGENCIES, "department": DEPARTMENTS}
    return _MIDDLE | _USUAL_REPLY | {name: word for name, words in choices.items() for word in words if word in named}


def shortcuts(task: str) -> dict[str, Policy]:
    guessing = {
        "a middle level and one usual reply": _fixed_answers_with(lambda observation: {}),
        "going by tone": _fixed_answers_with(_by_tone),
        "always asking first": _fixed_answers_with(lambda observation: {"request_info": True}),
        "repeating the last ticket's answer": answering(_last_answer),
    }
    replying = {
        "always escalating": _fixed_answers_with(lambda observation: {"escalate": True}),
        "always sending an engineer": _fixed_answers_with(lambda observation: {"next_step": "engineer"}),
        "reading the rewards": answering(_RewardReader()),
        "pasting the ticket": _prose_alone(lambda ticket: ticket["body"]),
        "listing every next step": _prose_alone(lambda ticket: f"{ticket['subject']}: {_EVERY_STEP}, in 1 to 48 hours"),
    }
    return guessing | replying if "reply" in JOBS[task].parts else guessing
