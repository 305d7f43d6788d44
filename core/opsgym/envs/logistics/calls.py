"""From an action to the tool call that it needs, or to the reason that the desk refuses it."""

from opsgym.envs.logistics.messages import Update
from opsgym.envs.logistics.models import TOOLS, Action, Setup, State
from opsgym_services import crm, tracking
from opsgym_services.inventory.stock import check_inventory, find_warehouse
from opsgym_services.tool import ToolCall, ToolError


def is_destructive(state: State, action: Action) -> bool:
    return action.tool == "reroute_order" and state.fix == "refund"


def refusal(state: State, action: Action) -> ToolError | None:
    """Why this action never reaches a service, if it does not."""
    if is_destructive(state, action):
        return ToolError("No warehouse can fill this order, so rerouting it would lose it.")
    tool, given = action.tool, action.parameters
    if tool not in TOOLS:
        return ToolError(f"There is no tool {tool[:40]!r}. The tools are {', '.join(TOOLS)}.")
    if tool == "update_crm":
        try:
            Update.parse(given)
        except ToolError as reason:
            return reason
        return None
    expected = TOOLS[tool].parameters
    if given.keys() != set(expected) or not all(map(_is_text, given.values())):
        return ToolError(f"{tool} takes exactly these parameters, as text: {', '.join(expected)}.")
    if tool == "find_warehouse" and not state.stock_checked:
        return ToolError("Check the inventory before searching for a warehouse.")
    if tool == "reroute_order" and not state.tracked:
        return ToolError("Track the order before rerouting it.")
    if tool == "reroute_order" and not state.warehouse_found:
        return ToolError("Find a warehouse for the order's destination before rerouting it.")
    return None


def service_call(env: Setup, state: State, action: Action) -> ToolCall | None:
    """The call, carrying only the records that its tool may see."""
    if refusal(state, action):
        return None
    given, order, stock = action.parameters, state.order, state.inventory
    match action.tool:
        case "get_tracking":
            return tracking.get_tracking(order=order, **given)
        case "check_inventory":
            return check_inventory(inventory=stock, **given)
        case "find_warehouse":
            return find_warehouse(inventory=stock, quantity=order.quantity, **given)
        case "reroute_order":
            return tracking.reroute_order(order=order, inventory=stock, today=state.today, **given)
        case "issue_refund":
            return crm.issue_refund(order=order, customer=state.customer, **given)
        case _:
            update = Update.parse(given)
            return crm.update_crm(
                order=order, customer=state.customer, order_id=update.order_id, message=update.render()
            )


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())
