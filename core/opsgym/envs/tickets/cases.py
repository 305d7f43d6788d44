"""Whole cases: facts first, then the text."""

from collections.abc import Callable, Sequence
from random import Random

from opsgym.envs.tickets.bank import share
from opsgym.envs.tickets.drawing import Question, bands, draw_facts, draw_figure
from opsgym.envs.tickets.models import Case, Facts
from opsgym.envs.tickets.writing import follow_up, write_case
from opsgym.types import Split


def draw_case(
    rng: Random,
    split: Split,
    queue: Sequence[Case] = (),
    *,
    wanted: Callable[[Facts], bool] = lambda facts: True,
    gaps_in: Question = "urgency",
) -> Case:
    """A case whose facts are `wanted`, with an id that is new to `queue`, and a new wording while there is one."""
    while not wanted(facts := draw_facts(rng, gaps_in)):
        pass
    wordings = range(len(share(facts.problem.wordings, split)))
    used = [each.wording for each in queue if each.facts.problem_id == facts.problem_id]
    wording = rng.choice([each for each in wordings if each not in used] or wordings)
    while True:
        case = write_case(rng, split, facts, wording)
        if all(each.ticket.ticket_id != case.ticket.ticket_id for each in queue):
            return case


def with_other_figure(rng: Random, split: Split, case: Case) -> Case:
    """The same ticket with another figure behind it, if it leaves its figure out."""
    if not case.facts.withheld:
        return case
    problem = case.facts.problem
    band = rng.choice([(low, high) for low, high in bands(problem) if not low <= case.facts.figure < high + 1])
    facts = case.facts.replace(figure=draw_figure(rng, problem, band))
    return case.replace(facts=facts, follow_up=follow_up(rng, split, facts))
