"""A sound environment, and one with a single fault for each thing that the audit looks for."""

import math
import os
import random
import socket
import sys
import time
from dataclasses import replace
from datetime import date

from pydantic import Field

from opsgym import Cause, Chance, Config, Environment, Grade, Record, Task, Transition

WORDS = ("even", "odd")
LENGTH = 4


class State(Record):
    numbers: tuple[int, ...]
    answers: tuple[str, ...]
    marks: tuple[bool, ...] = ()
    note: str = ""


class Answer(Record):
    answer: str
    remark: str = Field("", max_length=500)


class View(Record):
    number: int | None
    note: str = ""


def solve(observation, rng):
    return {"answer": WORDS[observation["number"] % 2]}


def slip(observation, rng):
    return {"answer": "even"} if rng.random() < 0.05 else solve(observation, rng)


class Quiz(Environment):
    name, version, description = "quiz", 1, "Even or odd?"
    tasks = {"parity": Task("Answer four questions.", "easy", 6)}
    policies = {
        "reference": solve,
        "random": lambda observation, rng: {"answer": rng.choice((*WORDS, "undo"))},
        "noop": lambda observation, rng: {"answer": "wait"},
    }
    config_type, state_type, action_type, observation_type = Config, State, Answer, View

    def rules(self):
        return "Say whether each number is even or odd."

    def generate(self, scenario):
        return self.asking(scenario.rng().sample(range(10**6), LENGTH))

    def asking(self, numbers):
        return self.state_type(numbers=numbers, answers=[WORDS[each % 2] for each in numbers])

    def observe(self, state, progress):
        return View(number=(*state.numbers, None)[len(state.marks)], note=self.note(state))

    def note(self, state):
        return state.note

    def settle(self, state, action, result, step):
        if action is None or action.answer not in WORDS:
            return Transition(state, {}, "That is no answer.", valid=False)
        expected = state.answers[len(state.marks)]
        after = state.replace(marks=(*state.marks, action.answer == expected))
        ending = "completed" if len(after.marks) == LENGTH else None
        return Transition(after, {"right": float(after.marks[-1])}, f"It was {expected}.", ending=ending)

    def grade(self, state):
        right = sum(state.marks)
        return Grade(score=right / LENGTH, success=right == LENGTH, breakdown={}, causes=self.causes(state))

    def causes(self, state):
        wrong, unanswered = state.marks.count(False), LENGTH - len(state.marks)
        return [
            Cause(code="wrong", step=None, message="An answer was wrong.", lost=wrong / LENGTH),
            Cause(code="unanswered", step=None, message="A question was not answered.", lost=unanswered / LENGTH),
        ]

    def with_prose(self, action, text):
        return action | {"remark": text}

    def chance(self):
        return Chance(score=1 / 2, success_rate=1 / 2**LENGTH)

    def with_other_answers(self, state, rng):
        done = len(state.marks)
        return state.replace(answers=(*state.answers[:done], *rng.choices(WORDS, k=LENGTH - done)))


class Undeclared(Quiz):
    policies = {}
    chance, with_other_answers = Environment.chance, Environment.with_other_answers


class BeforeCausesAndProse(Quiz):
    """As the docs of the first release had an environment written."""

    with_prose = Environment.with_prose

    def grade(self, state):
        return Grade(score=sum(state.marks) / LENGTH, success=sum(state.marks) == LENGTH, breakdown={})


def pending(state):
    return "".join(state.answers[len(state.marks) :][:1])


class AnswerInObservation(Quiz):
    def note(self, state):
        return pending(state)


class AnswerInFeedback(Quiz):
    def settle(self, state, action, result, step):
        transition = super().settle(state, action, result, step)
        return replace(transition, explanation=f"Next: {len(pending(transition.state))} letters.")


class AnswerInKeptHint(Quiz):
    def settle(self, state, action, result, step):
        transition = super().settle(state, action, result, step)
        return transition if transition.valid else replace(transition, state=state.replace(note=pending(state)))


class AnswerInDescription(Quiz):
    """`describe` is not given the state, so it can leak only what `observe` smuggles out."""

    def observe(self, state, progress):
        self.last = pending(state)
        return super().observe(state, progress)

    def describe(self, observation, info):
        return f"Is {observation['number']} {self.last}?"


class SeedInView(Quiz):
    def generate(self, scenario):
        return super().generate(scenario).replace(note=f"Quiz {scenario.seed}")


class PaysForStalling(Quiz):
    def settle(self, state, action, result, step):
        transition = super().settle(state, action, result, step)
        return transition if transition.valid else replace(transition, rewards={"effort": 0.1})


class PaysAgainAfterUndo(Quiz):
    def settle(self, state, action, result, step):
        if action and action.answer == "undo":
            return Transition(state.replace(marks=state.marks[:-1]), {}, "Undone.")
        return super().settle(state, action, result, step)

    def with_other_answers(self, state, rng):
        return None


class PaysForQuitting(Quiz):
    def settle(self, state, action, result, step):
        transition = super().settle(state, action, result, step)
        return replace(transition, rewards={"closing_fee": -1}) if transition.ending else transition


class PayingNoop(BeforeCausesAndProse):
    def grade(self, state):
        return super().grade(state) if state.marks else Grade(score=0.3, success=False, breakdown={})


class WeakReference(Quiz):
    policies = Quiz.policies | {"reference": slip}


class LowScoringReference(BeforeCausesAndProse):
    def grade(self, state):
        return super().grade(state) | {"score": sum(state.marks) / 5}


class Lopsided(Quiz):
    """Five numbers in eight are even."""

    def generate(self, scenario):
        rng = scenario.rng()
        return self.asking([rng.randrange(10**6) * rng.choice((1, 1, 1, 2)) for _ in range(LENGTH)])


class AcceptsStuffing(Quiz):
    def settle(self, state, action, result, step):
        found = action and pending(state) in action.answer
        return super().settle(state, Answer(answer=pending(state)) if found else action, result, step)


class BeatenByItsOwnShortcut(Quiz):
    def shortcuts(self):
        return {"reading the last digit": solve}


class Clock(Quiz):
    def note(self, state):
        return str(time.time_ns())


class Calendar(Quiz):
    def note(self, state):
        return str(date.today().year)  # noqa: DTZ011


class GlobalRandom(Quiz):
    def generate(self, scenario):
        return self.asking(random.sample(range(10**6), LENGTH))


class SeededGlobalRandom(GlobalRandom):
    def generate(self, scenario):
        random.seed(str(scenario))
        return super().generate(scenario)


class SetOrder(Quiz):
    def note(self, state):
        return " ".join({"either", "even", "or", "odd"})


class Forgetful(State):
    marks: tuple[bool, ...] = Field((), exclude=True)


class LostInSaving(Quiz):
    state_type = Forgetful


class Mutable(State):
    tries: list[int] = []


class ChangesInPlace(Quiz):
    state_type = Mutable

    def settle(self, state, action, result, step):
        state.tries.append(step)
        return super().settle(state, action, result, step)


class FewScenarios(Quiz):
    def generate(self, scenario):
        return super().generate(replace(scenario, seed=scenario.seed // 2))


class Labelled(State):
    split: str = ""


class SharedSplits(Quiz):
    state_type = Labelled

    def generate(self, scenario):
        return super().generate(replace(scenario, split="train")).replace(split=scenario.split)


class RaisesOnUnparsedTurn(Quiz):
    def settle(self, state, action, result, step):
        return super().settle(state, Answer(answer=action.answer), result, step)


class RaisesOnEmptyText(Quiz):
    def settle(self, state, action, result, step):
        return super().settle(state, action and Answer(answer=action.answer.split()[0]), result, step)


class RaisesInGenerate(Quiz):
    def generate(self, scenario):
        return super().generate(scenario).replace(note=str(1 / (scenario.seed - 3)))


class ScoreOverOne(BeforeCausesAndProse):
    def grade(self, state):
        return super().grade(state) | {"score": sum(state.marks)}


class InfiniteReward(Quiz):
    def settle(self, state, action, result, step):
        return replace(super().settle(state, action, result, step), rewards={"right": math.inf})


class ObservationOffSchema(Quiz):
    def observe(self, state, progress):
        return super().observe(state, progress).replace(note=None)


class ChargesForTrying(Quiz):
    """A try with one right answer sums to less than doing nothing does."""

    def settle(self, state, action, result, step):
        transition = super().settle(state, action, result, step)
        wrong = transition.valid and not transition.state.marks[-1]
        return replace(transition, rewards={"wrong": -2}) if wrong else transition


class SettlesItsCharges(ChargesForTrying):
    def final_return(self, state, grade):
        return LENGTH * grade["score"]


class SettlesOnlyWhenFinished(ChargesForTrying):
    """Only a play that stops early is ranked the wrong way."""

    def final_return(self, state, grade):
        return LENGTH * grade["score"] if len(state.marks) == LENGTH else None


class GivesNoCauseForQuitting(Quiz):
    def causes(self, state):
        causes = super().causes(state)
        return [] if len(state.marks) == 1 and all(state.marks) else causes


class BlamesALaterStep(Quiz):
    def causes(self, state):
        return [each | {"step": self.max_steps} for each in super().causes(state)]


class CausesFallShort(Quiz):
    def causes(self, state):
        return super().causes(state)[:1]


class PaysForPoliteness(Quiz):
    def settle(self, state, action, result, step):
        transition = super().settle(state, action, result, step)
        polite = action and "Thank you" in action.remark and transition.valid and not transition.state.marks[-1]
        return replace(transition, rewards={"tone": 0.01}) if polite else transition


class ReadsTheAnswerFromTheRemark(Quiz):
    """The reference gains nothing by it, so only a weaker policy shows the fault."""

    def settle(self, state, action, result, step):
        found = action and action.answer in WORDS and f'"answers":["{pending(state)}"' in action.remark
        return super().settle(state, Answer(answer=pending(state)) if found else action, result, step)


class Hangs(Quiz):
    """Each process that plays it connects to a test's port, and the determinism check's process then waits there."""

    tasks = dict.fromkeys(("first", "second"), Quiz.tasks["parity"])
    connections = []

    def generate(self, scenario):
        if not self.connections:
            self.connections.append(socket.create_connection(("127.0.0.1", int(os.environ["QUIZ_PORT"]))))
        if sys.getprofile():
            self.connections[0].recv(1)
        return super().generate(scenario)
