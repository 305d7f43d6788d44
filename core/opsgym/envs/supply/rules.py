"""One round: what moved is priced, and what was refused is explained."""

import math
from typing import Any

from opsgym.environment import Transition
from opsgym.envs.supply import calls, causes
from opsgym.envs.supply.accounts import Ledger, plays, reward_terms
from opsgym.envs.supply.models import Action, JointMove, Setup, State
from opsgym.envs.supply.scenarios import with_new_orders
from opsgym_services.inventory.network.records import CENTER, Outcome
from opsgym_services.inventory.network.round_state import quoted

IDLE = JointMove()
_NOTES_KEPT = 4
_UNREADABLE = "The reply could not be read, so nothing was done."


def settle(env: Setup, state: State, action: Action | None, result: Any, step: int) -> Transition[State]:
    after = play(state, action) if result is None else _advance(state, action, result)
    notes = [f"{party}: {note}" for party, own in after.last_notes.items() if plays(state.role, party) for note in own]
    return Transition(
        after,
        reward_terms(state.role, after.last_terms),
        " ".join((f"Round {state.network.round} of {state.world.rounds} is played.", *notes)),
        valid=not notes,
        ending="completed" if after.over else None,
    )


def play(state: State, action: Action | None) -> State:
    """A whole round in this process."""
    outcome = calls.round_call(state, action or IDLE).run()
    assert isinstance(outcome, Outcome)
    return _advance(state, action, outcome)


def _advance(state: State, action: Action | None, outcome: Outcome) -> State:
    ledger, delivered = Ledger(state.config), dict(state.delivered)
    for movement in outcome.movements:
        ledger.book(movement)
        if movement.kind == "delivered":
            delivered[movement.site] = delivered.get(movement.site, 0) + movement.units
    if state.network.round == state.world.rounds:
        ledger.close(state.world, outcome.network, delivered)

    unparsed, refusals = _unparsed(state, action), [*_strangers(state, action), *outcome.refusals]
    notes: dict[str, list[str]] = {}
    for party, note in (*((party, _UNREADABLE) for party in unparsed), *refusals):
        ledger.charge(party, "invalid", state.config.costs.invalid)
        notes.setdefault(party, []).append(note)

    terms = {party: {term: round(each, 6) for term, each in own.items() if each} for party, own in ledger.terms.items()}
    totals = {party: round(state.totals.get(party, 0) + math.fsum(own.values()), 6) for party, own in terms.items()}
    return state.replace(
        network=with_new_orders(state.world, outcome.network),
        totals=state.totals | totals,
        delivered=delivered,
        losses=causes.with_round(state, outcome, reward_terms(state.role, terms), len(unparsed)),
        last_terms=terms,
        last_notes={party: _shortened(own) for party, own in notes.items()},
        invalid_entries=state.invalid_entries + len(refusals),
        unparsed_turns=state.unparsed_turns + len(unparsed),
    )


def _unparsed(state: State, action: Action | None) -> list[str]:
    parties = [CENTER, *(name for name, _ in state.network.warehouses)]
    if action is None:
        return [party for party in parties if plays(state.role, party)]
    parts = {**calls.warehouse_parts(action), CENTER: calls.center_part(action)}
    return [party for party in parties if party in parts and parts[party] is None]


def _strangers(state: State, action: Action | None) -> list[tuple[str, str]]:
    """An action for a warehouse that does not exist is an invalid entry of the first one that does."""
    names = [name for name, _ in state.network.warehouses]
    unknown = sorted(name for name in calls.warehouse_parts(action or IDLE) if name not in names)
    return [(names[0], f"warehouse_actions: there is no warehouse {quoted(name)}.") for name in unknown]


def _shortened(notes: list[str]) -> tuple[str, ...]:
    more = len(notes) - _NOTES_KEPT
    return (*notes[:_NOTES_KEPT], f"And {more} more.") if more > 0 else tuple(notes)
