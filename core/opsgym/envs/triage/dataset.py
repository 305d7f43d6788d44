"""The `dataset` task of triage: label one of the user's own tickets with the user's own labels."""

import re
from functools import cached_property
from random import Random
from typing import Any

from pydantic import BaseModel, Field

from opsgym import (
    Cause,
    Environment,
    Grade,
    Info,
    InvalidInput,
    Json,
    Privileged,
    Progress,
    Record,
    Scenario,
    Task,
    Transition,
)
from opsgym.choices import DATASET_TASK
from opsgym.datasets.cells import label_key, text_of
from opsgym.datasets.task import DatasetOptions, DatasetState
from opsgym.envs.shared import end_at_once
from opsgym.envs.shared.schemas import function, object_of, one_of
from opsgym.envs.triage.models import VERSION, TriageConfig

_STEM = 5  # letters. Words that start alike count as one, such as "cancel" and "cancelled"
_WORD = re.compile(r"[^\W_]{3,}")


class Answer(Record):
    """Any labels are well formed. One that is not among the choices is a mistake inside the episode."""

    labels: dict[str, Any] = Field(description="For each key of the observation's `choices`, one of its values.")
    reasoning: str | None = Field(None, description="Stored with the step and never scored.")


class RowObservation(BaseModel):
    text: str
    context: dict[str, str]
    choices: dict[str, list[str]] | None = Field(description="The commonest first. Null once the episode is over.")
    step_count: int
    max_steps: int
    done: bool


class RowState(DatasetState):
    last_step: int | None = None


def reference(state: RowState, rng: Random) -> Json:
    return {"labels": state.row.labels}


def baseline(observation: Json, rng: Random) -> Json:
    """The label whose name best matches the ticket's words. If none matches, that is the first, and commonest."""
    words = _stems(" ".join((observation["text"], *observation["context"].values())))

    def match(label: str) -> float:
        own = _stems(label)
        return len(own & words) ** 2 / max(1, len(own))

    return {"labels": {column: max(labels, key=match) for column, labels in observation["choices"].items()}}


def _stems(text: str) -> set[str]:
    return {word[:_STEM] for word in _WORD.findall(text.casefold())}


def random(observation: Json, rng: Random) -> Json:
    return {"labels": {column: rng.choice(labels) for column, labels in observation["choices"].items()}}


class DatasetTriage(Environment[TriageConfig, RowState, Answer, DatasetOptions]):
    """No text that it gives the agent names the row's label, even after the end."""

    name = "triage"
    version = VERSION
    description = "Label the tickets of your own dataset."
    tasks = {DATASET_TASK: Task("Give one ticket of a dataset its labels.", "medium", 3)}
    policies = {"reference": Privileged(reference), "baseline": baseline, "random": random, "noop": end_at_once}
    config_type = TriageConfig
    options_type = DatasetOptions
    state_type = RowState
    action_type = Answer
    observation_type = RowObservation

    def generate(self, scenario: Scenario) -> RowState:
        if scenario.row is None:
            raise InvalidInput("no_dataset", "This task plays the rows of a dataset. Name one with `dataset`.")
        return RowState(row=scenario.row)

    def observe(self, state: RowState, progress: Progress) -> RowObservation:
        return RowObservation(
            text=state.row.text,
            context=state.row.context,
            choices=None if progress.done else self.options.choices,
            step_count=progress.step_count,
            max_steps=self.max_steps,
            done=progress.done,
        )

    def settle(self, state: RowState, action: Answer | None, result: Any, step: int) -> Transition[RowState]:
        state = state.replace(last_step=step)
        try:
            state = state.replace(answers=self._answers_in(action))
        except InvalidInput as refusal:
            return Transition(state, {"error_penalty": self.config.rewards.invalid}, refusal.detail, valid=False)
        rewards = {"labels": self.grade(state)["score"] or 0}
        return Transition(state, rewards, "The answer is recorded.", ending="completed")

    def _answers_in(self, action: Answer | None) -> dict[str, str]:
        if action is None:
            raise InvalidInput("invalid_action", "That was not an action.")
        answers = {}
        for column, choices in self.options.choices.items():
            given = text_of(action.labels.get(column, action.labels.get(self._parameters[column])))
            key = label_key(given)
            if not (answer := given if given in choices else next((c for c in choices if label_key(c) == key), None)):
                fault = f"{given[:80]!r} is not one of the choices" if given else "There is no answer"
                raise InvalidInput("invalid_action", f"{fault} for {self._parameters[column]}. Answer again in full.")
            answers[column] = answer
        return answers

    def grade(self, state: RowState) -> Grade:
        labels, answers, step = state.row.labels, state.answers, state.last_step
        right = {column: float(answers.get(column) == label) for column, label in labels.items()}
        causes = [
            Cause(code="wrong_label", step=step, message=f"{answer!r} is the wrong {column}.", lost=1 / len(labels))
            for column, answer in answers.items()
            if not right[column]
        ]
        if not answers:
            causes = [Cause(code="no_answer", step=step, message="No valid answer was given.", lost=1)]
        return Grade(score=sum(right.values()) / len(right), success=not causes, breakdown=right, causes=causes)

    def rules(self) -> str:
        choices = (
            f"Choices for {name}:\n" + "\n".join(f"- {label}" for label in schema["enum"])
            for name, schema in self._schemas.items()
        )
        paragraphs = [
            "You label support tickets. Read the ticket, then answer with one choice from each list below.",
            *([f"Follow this policy:\n{self.options.policy}"] if self.options.policy else []),
            *choices,
            f"The first valid answer is final. An invalid one costs a step, and you have {self.max_steps} steps. "
            "The score is the share of the lists in which you chose right.",
        ]
        return "\n\n".join(paragraphs)

    def describe(self, observation: Json, info: Info | None) -> str:
        if info:
            return info["explanation"]
        context = (f"{name}: {value}" for name, value in observation["context"].items() if value)
        return "\n".join((*context, f"Ticket:\n{observation['text']}"))

    def reply_schema(self) -> Json:
        example = {"labels": dict.fromkeys(self._schemas, "YOUR CHOICE")}
        return object_of(labels=object_of(**self._schemas)) | {"examples": [example]}

    def tools(self) -> list[Json]:
        return [function("classify", "Give the ticket its labels.", **self._schemas)]

    def action_from_call(self, name: str, arguments: Json) -> Json:
        return arguments if isinstance(arguments.get("labels"), dict) else {"labels": arguments}

    @cached_property
    def _parameters(self) -> dict[str, str]:
        """Each column's name for a model. Providers allow only some characters in a tool's parameter."""
        columns = list(self.options.choices)
        names = [re.sub(r"[^A-Za-z0-9_]+", "_", column).strip("_")[:60] or "label" for column in columns]
        if len(set(names)) < len(names):
            names = [f"{name}_{number}" for number, name in enumerate(names, 1)]
        return dict(zip(columns, names, strict=True))

    @cached_property
    def _schemas(self) -> dict[str, Json]:
        """In alphabetical order, so that a model is not told which labels are common."""
        return {self._parameters[column]: one_of(*sorted(labels)) for column, labels in self.options.choices.items()}
