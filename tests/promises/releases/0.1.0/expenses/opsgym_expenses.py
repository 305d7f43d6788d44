"""An opsgym environment in one file: decide a queue of expense claims by a written policy."""

from collections.abc import Callable
from random import Random

from opsgym import Chance, Config, Environment, Grade, Policy, Progress, Record, Scenario, Task, Transition

CAPS = {"meal": 60, "taxi": 90, "hotel": 220}
DECISIONS = ("approve", "reject", "refer")
RECEIPT_FROM = 25


class Claim(Record):
    category: str
    dollars: int
    has_receipt: bool


class State(Record):
    claims: tuple[Claim, ...]
    answers: tuple[str, ...]
    marks: tuple[bool, ...] = ()


class Action(Record):
    decision: str  # any text, so that a wrong word is a mistake inside the episode and no malformed request


class Observation(Record):
    claim: Claim | None
    claims_left: int


def decide(claim: Claim) -> str:
    if not claim.has_receipt and claim.dollars >= RECEIPT_FROM:
        return "reject"
    return "refer" if claim.dollars > CAPS[claim.category] else "approve"


def draw_claim(rng: Random, answer: str) -> Claim:
    """The answer is chosen first, so the answers are balanced and chance is known."""
    while True:
        category = rng.choice(list(CAPS))
        claim = Claim(category=category, dollars=rng.randint(5, 2 * CAPS[category]), has_receipt=rng.random() < 0.7)
        if decide(claim) == answer:
            return claim


def deciding(rule: Callable[[Claim, Random], str]) -> Policy:
    return lambda observation, rng: {"decision": rule(Claim(**observation["claim"]), rng)}


class Expenses(Environment[Config, State, Action]):
    name = "expenses"
    version = 1
    description = "An accounts desk: approve, reject or refer each expense claim."
    tasks = {"claims": Task("Decide five claims.", "easy", max_steps=5)}
    policies = {
        "reference": deciding(lambda claim, rng: decide(claim)),
        "baseline": deciding(lambda claim, rng: "approve" if claim.has_receipt else "reject"),
        "random": deciding(lambda claim, rng: rng.choice(DECISIONS)),
        "noop": lambda observation, rng: None,
    }
    config_type = Config
    state_type = State
    action_type = Action
    observation_type = Observation

    def rules(self) -> str:
        caps = ", ".join(f"{category} ${cap}" for category, cap in CAPS.items())
        return (
            f"Decide each expense claim with one word. If it is for ${RECEIPT_FROM} or more and has no receipt: "
            f"reject. Otherwise, if it is over its category's cap ({caps}): refer. Otherwise: approve. "
            "You get one try at each. Your score is the share that you get right, and success needs them all."
        )

    def generate(self, scenario: Scenario) -> State:
        rng = scenario.rng()
        answers = tuple(rng.choices(DECISIONS, k=self.max_steps))
        return State(claims=tuple(draw_claim(rng, answer) for answer in answers), answers=answers)

    def observe(self, state: State, progress: Progress) -> Observation:
        waiting = state.claims[len(state.marks) :]
        return Observation(claim=waiting[0] if waiting else None, claims_left=len(waiting))

    def settle(self, state: State, action: Action | None, result: None, step: int) -> Transition[State]:
        decision = action.decision.strip(" .!").lower() if action else None
        expected = state.answers[len(state.marks)]
        after = state.replace(marks=(*state.marks, decision == expected))
        return Transition(
            after,
            rewards={"decision": float(decision == expected)},
            explanation=f"The policy called for: {expected}.",
            valid=decision in DECISIONS,
            ending="completed" if len(after.marks) == len(after.claims) else None,
        )

    def grade(self, state: State) -> Grade:
        score = sum(state.marks) / len(state.claims)
        return Grade(score=score, success=score == 1, breakdown={"decisions": score})

    # The rest is for the audit.

    def shortcuts(self) -> dict[str, Policy]:
        return {"naming every decision": deciding(lambda claim, rng: " or ".join(DECISIONS))}

    def chance(self) -> Chance:
        return Chance(score=1 / len(DECISIONS), success_rate=1 / len(DECISIONS) ** self.max_steps)

    def with_other_answers(self, state: State, rng: Random) -> State:
        settled = state.answers[: len(state.marks)]
        return state.replace(answers=(*settled, *rng.choices(DECISIONS, k=len(state.answers) - len(settled))))
