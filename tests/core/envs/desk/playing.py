from opsgym import Privileged
from opsgym.audit.rollouts import Run, following, scripted
from opsgym.envs.desk import Desk
from tests.support.configs import SMALL

TICKET, CONVERSATION, SHIFT = Desk("ticket"), Desk("conversation"), Desk("shift", SMALL["desk"])
reference = Desk.policies["reference"].act


def solved(env, seed):
    return Run.start(env, seed).play(following(Privileged(reference)))


def replayed(env, seed, moves):
    return Run.start(env, seed).play(scripted(moves))


def first_case(env, seed):
    state = Run.start(env, seed).last.state
    return state.cases[state.in_view]


def seed_where(env, fits):
    return next(seed for seed in range(2000) if fits(first_case(env, seed)))


def causes(run):
    return [cause["code"] for cause in run.last.progress.grade["causes"]]


def without(moves, tool, **parameters):
    return [each for each in moves if each["tool"] != tool or not parameters.items() <= each["parameters"].items()]
