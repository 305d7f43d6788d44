"""Plays one round: builds the inventory call, then prices its result. The planner and the grader use it too."""

import math

from opsgym import ToolCall
from opsgym.envs.supply import causes, heuristics, views
from opsgym.envs.supply.models import Action, CenterMove, JointMove, State, WarehouseMove
from opsgym.envs.supply.rewards import Ledger, plays, reward_terms
from opsgym.envs.supply.scenarios import with_new_orders
from opsgym_services.inventory.network.records import CENTER, CentralAction, RoundResult, WarehouseAction
from opsgym_services.inventory.network.round_state import quoted
from opsgym_services.inventory.network.tools import run_round


def round_call(state: State, action: Action) -> ToolCall:
    """The inventory call for the agent's action. The baseline acts for any party that the agent does not play."""
    if state.role == "warehouse":
        center = CentralAction.model_validate(heuristics.center_action(views.center_view(state)))
    else:
        center = center_part(action) or CentralAction()
    if state.role == "center":
        seen = views.warehouse_views(state)
        warehouses = {name: WarehouseAction.model_validate(heuristics.warehouse_action(seen[name])) for name in seen}
    else:
        parts = warehouse_parts(action)
        warehouses = {name: part for name, _ in state.network.warehouses if (part := parts.get(name))}
    return run_round(network=state.network, center=center, warehouses=warehouses)


def center_part(action: Action) -> CentralAction | None:
    return action.central_action if isinstance(action, CenterMove) else CentralAction()


def warehouse_parts(action: Action) -> dict[str, WarehouseAction | None]:
    return action.warehouse_actions if isinstance(action, WarehouseMove) else {}


IDLE = JointMove()
_NOTES_KEPT = 4
_UNREADABLE = "The reply could not be read, so nothing was done."


def play(state: State, action: Action | None) -> State:
    """Plays a whole round in this process."""
    return advance(state, action, run(state, action))


def run(state: State, action: Action | None) -> RoundResult:
    outcome = round_call(state, action or IDLE).run()
    assert isinstance(outcome, RoundResult)
    return outcome


def advance(state: State, action: Action | None, outcome: RoundResult) -> State:
    """The state after a round with this result."""
    ledger, delivered = Ledger(state.config), dict(state.delivered)
    for movement in outcome.movements:
        ledger.book(movement)
        if movement.kind == "delivered":
            delivered[movement.site] = delivered.get(movement.site, 0) + movement.units
    if state.network.round == state.world.rounds:
        ledger.close(state.world, outcome.network, delivered)

    unparsed, refusals = _unparsed(state, action), [*_unknown_warehouses(state, action), *outcome.refusals]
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
    parts = {**warehouse_parts(action), CENTER: center_part(action)}
    return [party for party in parties if party in parts and parts[party] is None]


def _unknown_warehouses(state: State, action: Action | None) -> list[tuple[str, str]]:
    """An action for a warehouse that does not exist is charged to the first warehouse as an invalid entry."""
    names = [name for name, _ in state.network.warehouses]
    unknown = sorted(name for name in warehouse_parts(action or IDLE) if name not in names)
    return [(names[0], f"warehouse_actions: there is no warehouse {quoted(name)}.") for name in unknown]


def _shortened(notes: list[str]) -> tuple[str, ...]:
    more = len(notes) - _NOTES_KEPT
    return (*notes[:_NOTES_KEPT], f"And {more} more.") if more > 0 else tuple(notes)
