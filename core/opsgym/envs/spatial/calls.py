"""The inventory call that a question about a move makes."""

from opsgym.envs.spatial.models import Action, Setup, State
from opsgym_services.inventory.floor import move_item
from opsgym_services.tool import ToolCall


def service_call(env: Setup, state: State, action: Action | None) -> ToolCall | None:
    """A move is made whatever the answer."""
    question = state.question
    if question is None or question.kind != "move":
        return None
    floor = state.moved or state.plan.floor
    return move_item(floor=floor, item_id=question.about[0], east=question.east, south=question.south)
