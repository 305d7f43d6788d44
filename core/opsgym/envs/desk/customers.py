"""Writes what a customer says: the opening message, and the answer to each of the agent's acts."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Literal

from opsgym import Record
from opsgym.envs.desk.handbook import Entry, Facts, Worded
from opsgym.envs.desk.models import Caller
from opsgym.envs.shared.data_files import load
from opsgym_services.shop.records import Channel, Thread

_DATA = load("desk", "customers.toml")


class Statement(Worded):
    """How a fact that only the writer knows is put."""

    ask: str | None = None
    if_false: tuple[str, ...] = ()
    held_out_if_false: tuple[str, ...] = ()


class Behaviour(Record):
    """customers.toml explains the fields."""

    name: str
    held_out: bool = False
    weight: int = 1
    email: bool = False
    outcome: Literal["resolved", "declined", "unverified"] | None = None
    holds_back: float = 0.6
    order: Literal["right", "missing", "wrong"] = "right"
    phones: tuple[Literal["right", "wrong"], ...] = ("right",)
    at_confirm: Literal["agree", "withdraw", "correct"] = "agree"
    second_request: bool = False
    remarks: tuple[str, ...] = ("",)
    protests: tuple[str, ...] = ()


STATEMENTS = {name: Statement(**fields) for name, fields in _DATA["facts"].items()}
BEHAVIOURS = {name: Behaviour(name=name, **fields) for name, fields in _DATA["behaviours"].items()}
PLAIN = BEHAVIOURS["forthcoming"]
ASKABLE = ("phone", "order", *dict.fromkeys(each.ask for each in STATEMENTS.values() if each.ask), "anything_else")


@dataclass(frozen=True)
class Script:
    text: str
    caller: Caller | None
    questions: tuple[str, ...]
    """The acts that draw out what the opening message leaves unsaid."""


@dataclass(frozen=True)
class Writer:
    rng: Random
    held_out: bool
    talk: bool

    def script(
        self, entry: Entry, channel: Channel, behaviour: Behaviour, facts: Facts, at_first: Facts, second: Thread | None
    ) -> Script:
        """`at_first` is what the customer says before confirming. It has the order id that they quote, right or not."""
        rng = self.rng
        stated = [name for name in (*entry.request.states, *entry.fact_names()) if name in STATEMENTS]
        said = {name: self._statement(name, at_first) for name in stated}
        unsaid = [
            name for name in said if channel == "chat" and STATEMENTS[name].ask and rng.random() < behaviour.holds_back
        ]
        no_order = "" if entry.request.about_stock else self._phrase("no_order", facts)
        names_order = no_order and behaviour.order != "missing"
        sentences = (
            "" if channel == "staff" else self._phrase("greeting", facts),
            entry.request.wording(rng, self.held_out).format_map(facts),
            self._phrase("order", at_first) if names_order else no_order,
            *(text for name, text in said.items() if name not in unsaid),
            rng.choice(behaviour.remarks),
        )
        text = " ".join(filter(None, sentences))
        if not self.talk or entry.request.about_stock:
            return Script(text, None, ())

        asks = {name: f"ask {STATEMENTS[name].ask}" for name in said if STATEMENTS[name].ask}
        offers = [f"offer {clause.kind.offer}" for clause in entry.clauses if clause.kind.offer]
        answers = {
            "ask": self._phrase("irrelevant", facts),
            "ask order": self._phrase("order", facts) if behaviour.order == "right" else no_order,
            "ask anything_else": self._phrase("something_else", dict(second))
            if second
            else self._phrase("nothing_else"),
            "offer": self._phrase("other_offer"),
            "confirm": self._phrase("withdraw" if behaviour.at_confirm == "withdraw" else "confirm"),
            **{act: said[name] for name, act in asks.items()},
            **{act: self._phrase("accept" if facts["accepts"] else "refuse") for act in offers},
        }
        corrected = {
            act: (self._statement(name, facts),) for name, act in asks.items() if facts[name] != at_first[name]
        }
        in_turn = {act: (answer,) for act, answer in answers.items()} | {"ask phone": self._phones(behaviour, facts)}
        for (correction,) in corrected.values():
            in_turn["confirm"] = (f"{self._phrase('correct')} {correction}", answers["confirm"])
        protest = rng.choice(behaviour.protests) if behaviour.protests else None
        caller = Caller(answers=in_turn, after_confirm=corrected, protest=protest, next_ticket=second)
        return Script(text, caller, (*(asks[name] for name in unsaid), *offers))

    def _phones(self, behaviour: Behaviour, facts: Facts) -> tuple[str, ...]:
        """A wrong number differs from the right one in one or two digits."""
        right = facts["phone"]
        wrong = (f"{right[:-2]}{(int(right[-2:]) + shift) % 100:02}" for shift in self.rng.sample(range(1, 100), 2))
        numbers = [right if each == "right" else next(wrong) for each in behaviour.phones]
        return tuple(self._phrase("phone", {"phone": number}) for number in numbers)

    def _statement(self, name: str, facts: Facts) -> str:
        statement = STATEMENTS[name]
        if facts[name] is False:
            return self._choice(statement.if_false, statement.held_out_if_false)
        return statement.wording(self.rng, self.held_out).format_map(facts)

    def _phrase(self, name: str, facts: Facts | None = None) -> str:
        phrases = _DATA["phrases"]
        return self._choice(phrases[name], phrases.get(f"held_out_{name}", ())).format_map(facts or {})

    def _choice(self, texts: Sequence[str], held_out_texts: Sequence[str]) -> str:
        return self.rng.choice([*texts, *held_out_texts] if self.held_out else texts)
