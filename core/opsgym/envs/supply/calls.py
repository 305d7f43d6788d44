"""The inventory call that plays a round: the agent's move, with its partner's if it plays one role."""

from opsgym.envs.supply import heuristics, views
from opsgym.envs.supply.models import Action, CenterMove, Setup, State, WarehouseMove
from opsgym_services.inventory.network import run_round
from opsgym_services.inventory.network.instructions import CentralAction, WarehouseAction
from opsgym_services.tool import ToolCall


def service_call(env: Setup, state: State, action: Action) -> ToolCall:
    return round_call(state, action)


def round_call(state: State, action: Action) -> ToolCall:
    if state.role == "warehouse":
        center = CentralAction.model_validate(heuristics.center.act(views.center_view(state)))
    else:
        center = center_part(action) or CentralAction()
    if state.role == "center":
        seen = views.warehouse_views(state)
        warehouses = {name: WarehouseAction.model_validate(heuristics.warehouse.act(seen[name])) for name in seen}
    else:
        parts = warehouse_parts(action)
        warehouses = {name: part for name, _ in state.network.warehouses if (part := parts.get(name))}
    return run_round(network=state.network, center=center, warehouses=warehouses)


def center_part(action: Action) -> CentralAction | None:
    return action.central_action if isinstance(action, CenterMove) else CentralAction()


def warehouse_parts(action: Action) -> dict[str, WarehouseAction | None]:
    return action.warehouse_actions if isinstance(action, WarehouseMove) else {}
