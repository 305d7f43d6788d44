"""What a party expects its customers to order."""

from collections.abc import Callable

from opsgym.envs.supply.observations import View

Demand = Callable[[str, str, int], float]
"""The units that a warehouse will be asked for of a SKU, in so many rounds after this one."""


def expected(view: View, warehouse: str, sku: str, rounds: int) -> float:
    first, last = view["round"] + 1, min(view["round"] + rounds, view["rounds"])
    weight: float = max(0, last - first + 1)
    if (news := view["forecast"]) and warehouse in news["warehouses"] and sku in news["skus"]:
        weight += (news["factor"] - 1) * max(0, min(last, news["last"]) - max(first, news["first"]) + 1)
    return weight * view["usual_demand"][sku]
