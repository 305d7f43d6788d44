"""An opsgym environment and its tool service in one file: decide a queue of expense claims by a written policy."""

from collections.abc import Callable
from pathlib import Path
from random import Random

from opsgym import (
    Cause,
    Chance,
    Config,
    Environment,
    Grade,
    Hidden,
    Policy,
    Progress,
    Record,
    Scenario,
    Task,
    ToolCall,
    ToolError,
    Transition,
    tool,
)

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
    decision: str  # any text, so that a wrong word is a mistake inside the episode, not a malformed request


class Observation(Record):
    claim: Claim | None
    claims_left: int
    rules: str | None  # in the first observation only, for a client that sees nothing else


class Posting(Record):
    decision: str
    dollars_paid: int


@tool("ledger")
def post_decision(*, claim: Hidden[Claim], decision: str) -> Posting:
    """Enter the decision on the current claim in the ledger: approve, reject or refer. An approved claim is paid."""
    word = decision.strip(" .!").lower()
    if word not in DECISIONS:
        raise ToolError(f"The decision must be one of {', '.join(DECISIONS)}.")
    return Posting(decision=word, dollars_paid=claim.dollars if word == "approve" else 0)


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
    version = 2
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
    web_view = Path(__file__).with_name("opsgym_expenses_view")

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
        rules = None if progress.step_count else self.rules()
        return Observation(claim=waiting[0] if waiting else None, claims_left=len(waiting), rules=rules)

    def service_call(self, state: State, action: Action) -> ToolCall:
        return post_decision(claim=state.claims[len(state.marks)], decision=action.decision)

    def settle(
        self, state: State, action: Action | None, result: Posting | ToolError | None, step: int
    ) -> Transition[State]:
        decision = result.decision if isinstance(result, Posting) else None
        expected = state.answers[len(state.marks)]
        after = state.replace(marks=(*state.marks, decision == expected))
        return Transition(
            after,
            rewards={"decision": 1.0 if decision == expected else -0.5},
            explanation=f"The policy called for: {expected}.",
            tool_result=result.model_dump() if isinstance(result, Posting) else None,
            valid=decision is not None,
            ending="completed" if len(after.marks) == len(after.claims) else None,
        )

    def grade(self, state: State) -> Grade:
        count = len(state.claims)
        score = sum(state.marks) / count
        causes = [
            Cause(code="wrong_decision", step=step, message="A claim was decided against the policy.", lost=1 / count)
            for step, right in enumerate(state.marks, start=1)
            if not right
        ]
        left = 1 - len(state.marks) / count
        causes.append(Cause(code="undecided", step=None, message="Claims were left undecided.", lost=left))
        return Grade(score=score, success=score == 1, breakdown={"decisions": score}, causes=causes)

    def final_return(self, state: State, grade: Grade) -> float:
        """Wrong decisions cost reward, so without this a weak try would sum to less than doing nothing."""
        return sum(state.marks)

    # The rest is for the audit.

    def shortcuts(self) -> dict[str, Policy]:
        return {"naming every decision": deciding(lambda claim, rng: " or ".join(DECISIONS))}

    def chance(self) -> Chance:
        return Chance(score=1 / len(DECISIONS), success_rate=1 / len(DECISIONS) ** self.max_steps)

    def with_other_answers(self, state: State, rng: Random) -> State:
        settled = state.answers[: len(state.marks)]
        return state.replace(answers=(*settled, *rng.choices(DECISIONS, k=len(state.answers) - len(settled))))
