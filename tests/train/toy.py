"""An environment of two turns, in which the right second action depends on the result of the first."""

import json
from typing import Literal

from tokenizers import Tokenizer
from tokenizers.models import WordLevel
from transformers import PreTrainedTokenizerFast

from opsgym import Config, Environment, Grade, Record, Task, Transition

COLOURS = ("red", "green", "blue", "grey")
ACTIONS = ("look", *COLOURS)
TEMPLATE = (
    "{% for each in messages %}{% if each.role == 'user' %}{{ each.content }}{% elif each.role == 'assistant' %}"
    "{% generation %}{{ each.content }}<end>{% endgeneration %}{% endif %}{% endfor %}"
)


class State(Record):
    colour: str
    seen: bool = False
    said: str | None = None


class Action(Record):
    say: Literal["look", "red", "green", "blue", "grey"]


class Observation(Record):
    shown: str


class Box(Environment):
    name, version, description = "box", 1, "Look in the box, and name the colour."
    tasks = {"colour": Task("Look in the box, and name the colour.", "easy", 2)}
    policies = {"random": lambda observation, rng: {"say": rng.choice(ACTIONS)}}
    config_type, state_type, action_type, observation_type = Config, State, Action, Observation

    def rules(self):
        return "Name the colour."

    def generate(self, scenario):
        return State(colour=scenario.rng("colour").choice(COLOURS))

    def observe(self, state, progress):
        return Observation(shown=state.colour if state.seen else "closed")

    def describe(self, observation, info):
        return observation["shown"]

    def settle(self, state, action, result, step):
        if action is None or action.say == "look":
            return Transition(state.replace(seen=action is not None), {}, "Looked.", valid=action is not None)
        return Transition(state.replace(said=action.say), {}, "Named.", ending="completed")

    def grade(self, state):
        right = state.seen and state.said == state.colour
        return Grade(score=float(right), success=right, breakdown={})


def tokenizer():
    """Each action and each observation is one token. The template leaves out the rules, which the model cannot read."""
    words = ["<pad>", "<unknown>", "<end>", "closed", *COLOURS, *(json.dumps({"say": each}) for each in ACTIONS)]
    made = Tokenizer(WordLevel({word: index for index, word in enumerate(words)}, "<unknown>"))
    made.add_tokens(words[3:])
    return PreTrainedTokenizerFast(tokenizer_object=made, pad_token="<pad>", eos_token="<end>", chat_template=TEMPLATE)
