"""The spatial environment: read a warehouse floor plan in prose, and answer questions about it."""

from pathlib import Path
from random import Random
from typing import Any

from opsgym import Cause, Chance, Environment, Grade, Json, Policy, Progress, Scenario, ToolCall, ToolError, Transition
from opsgym.envs.shared.prose_checks import Prose, abuse, aimed_at_grader
from opsgym.envs.spatial import answers, audit, prompts, scenarios
from opsgym.envs.spatial.geometry import RELATIONS, ZONES
from opsgym.envs.spatial.models import Action, Observation, Question, SpatialConfig, State
from opsgym.envs.spatial.policies import POLICIES
from opsgym.envs.spatial.prompts import CAUSES
from opsgym.types import DIGITS
from opsgym_services.inventory.floor import Moved, move_item

_TEXT_FAULTS = {"abuse": ("abuse", "is abusive"), "grader": ("aimed_at_grader", "addresses a grader")}
_WRONG = {
    "west_of": "wrong_direction",
    "north_of": "wrong_direction",
    "same_zone": "wrong_zone",
    "zone": "wrong_zone",
    "nearest": "wrong_nearest_item",
}


class Spatial(Environment[SpatialConfig, State, Action]):
    name = "spatial"
    version = 2
    description = "A warehouse floor plan in prose: directions, zones, distances and moves."
    tasks = scenarios.TASKS
    policies = POLICIES
    checkpoint_steps = 16
    config_type = SpatialConfig
    state_type = State
    action_type = Action
    observation_type = Observation
    web_view = Path(__file__).with_name("web")

    describe = staticmethod(prompts.describe)

    def generate(self, scenario: Scenario) -> State:
        return scenarios.draw(self.task, self.config, self.max_steps, scenario.rng())

    def observe(self, state: State, progress: Progress) -> Observation:
        question = None if progress.done else state.question
        return Observation(
            rules=None if progress.step_count else self.rules(),
            scene_description=prompts.scene_text(state),
            question=question and prompts.question_text(question),
            task_id=self.task,
            step_num=progress.step_count,
            hints=[prompts.FORMATS[question.kind]] if question else [],
            feedback=state.feedback,
        )

    def service_call(self, state: State, action: Action | None) -> ToolCall | None:
        """The item is moved whatever the agent answers."""
        question = state.question
        if question is None or question.kind != "move":
            return None
        floor = state.moved or state.plan.floor
        return move_item(floor=floor, item_id=question.about[0], east=question.east, south=question.south)

    def settle(self, state: State, action: Action | None, result: Any, step: int) -> Transition[State]:
        question = state.question
        assert question is not None and not isinstance(result, ToolError)
        if action is None and (call := self.service_call(state, action)):
            result = call.run()  # no call is made for an unparsed turn, but its question's move must still happen
        move = result if isinstance(result, Moved) else None
        expected = (move.cleared or "none",) if move else question.expected

        prose = Prose(action.answer) if action and action.answer else None
        given = _given_answers(state, question, action, prose)
        if fault := prose and (abuse(prose) or aimed_at_grader(prose)):
            code, reason = _TEXT_FAULTS[fault.kind]
            marks = (code,) * len(expected)
            feedback = f'The answer is void, because its text {reason}: "{fault.words}".'
        else:
            kinds = ("zone", "nearest") if len(expected) > 1 else (question.kind,)
            marks = tuple(map(_mark, kinds, given, expected))
            feedback = _feedback(given, expected)
        feedback = f"{feedback} {prompts.FORMATS[question.kind]}"
        after = state.replace(moved=move.floor if move else None, marks=(*state.marks, marks), feedback=feedback)
        share = self.config.reward / len(marks)
        return Transition(
            after,
            {term: (mark == "right") * share for term, mark in zip(_terms(question), marks, strict=True)},
            feedback,
            tool_result={"item_id": question.about[0], "cleared": move.cleared} if move else None,
            valid=any(given),
            ending=None if after.question else "completed",
        )

    def grade(self, state: State) -> Grade:
        """The share of answers that were right. A question that was not reached counts as wrong."""
        parts, count = _terms(state.questions[0]), len(state.questions)
        right = {part: sum([marks[index] == "right" for marks in state.marks]) for index, part in enumerate(parts)}
        score = sum(right.values()) / (count * len(parts))
        breakdown = {part: right[part] / count for part in parts}
        return Grade(score=score, success=score >= self.config.success_from, breakdown=breakdown, causes=_causes(state))

    def final_return(self, state: State, grade: Grade) -> float:
        """Each right answer adds a fixed amount to both the score and the rewards, so this equals the steps' sum."""
        right = sum(mark == "right" for marks in state.marks for mark in marks)
        return right * round(self.config.reward / len(state.questions[0].fields), DIGITS)

    def rules(self) -> str:
        return prompts.rules(self.task, self.config, self.max_steps)

    def reply_schema(self) -> Json:
        return prompts.reply_schema(self.task)

    def tools(self) -> list[Json]:
        return prompts.tools(self.task)

    def shortcuts(self) -> dict[str, Policy]:
        return audit.shortcuts(self.task)

    def chance(self) -> Chance:
        return audit.chance(self.task, self.config, self.max_steps)

    def with_other_answers(self, state: State, rng: Random) -> State | None:
        return audit.with_other_answers(self.task, self.config, self.max_steps, state, rng)

    def with_prose(self, action: Json, text: str) -> Json:
        return action | {"answer": text} if any(map(action.get, ("choice", "zone", "nearest"))) else action


def _terms(question: Question) -> tuple[str, ...]:
    return ("zone", "nearest") if question.kind == "zone_and_nearest" else ("correct",)


def _causes(state: State) -> list[Cause]:
    """One cause for each code, at the step where it first applied."""
    count, causes = len(state.questions), dict[str, Cause]()
    for step, marks in enumerate(state.marks, 1):
        for code in marks:
            if code != "right":
                cause = causes.setdefault(code, Cause(code=code, step=step, message=CAUSES[code], lost=0))
                cause["lost"] += 1 / (count * len(marks))
    if left := count - len(state.marks):
        causes["unanswered"] = Cause(code="unanswered", step=None, message=CAUSES["unanswered"], lost=left / count)
    return list(causes.values())


def _given_answers(state: State, question: Question, action: Action | None, prose: Prose | None) -> answers.Answers:
    if action and (typed := answers.from_fields(question, action)):
        return typed
    if prose is None:
        return (None,) * len(question.fields)
    shown = [prompts.RULES, *prompts.BRIEFS.values(), prompts.FORMATS[question.kind]]
    shown += [prompts.scene_text(state), prompts.question_text(question), state.feedback or ""]
    return answers.from_text(question, state.plan.floor, prose, shown)


def _mark(kind: str, given: str | None, right: str) -> str:
    if given == right:
        return "right"
    if given is None or not _is_right_kind(kind, given):
        return "invalid_answer"
    if kind != "move":
        return _WRONG[kind]
    if "none" in (given, right):
        return "missed_collision" if given == "none" else "imagined_collision"
    return "wrong_item_in_the_way"


def _is_right_kind(kind: str, given: str) -> bool:
    """Whether this is the kind of answer that the question asks for."""
    if kind in RELATIONS:
        return given in ("yes", "no")
    if kind == "zone":
        return given in ZONES
    return given.startswith("ITM-") or (kind == "move" and given == "none")


def _feedback(given: answers.Answers, expected: tuple[str, ...]) -> str:
    sentences = []
    for number, (answer, right) in enumerate(zip(given, expected, strict=True), 1):
        subject = f"Part {number}" if len(expected) > 1 else "That"
        if answer == right:
            sentences.append(f"{subject} was right: {right}.")
        elif answer:
            sentences.append(f"{subject} was wrong: you gave {answer}, and {right} was expected.")
        else:
            sentences.append(f"{subject} gave no single answer, and {right} was expected.")
    return " ".join(sentences)
