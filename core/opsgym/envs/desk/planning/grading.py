"""Grades the bookings of several regions against their proved optimum, with a cause for each dollar over it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from opsgym import Cause, Grade, Record
from opsgym.envs.desk.planning.heuristics import Change, greedy, improvements
from opsgym.envs.desk.planning.solver import optimum
from opsgym_services.dispatch.records import Region

GREEDY_SCORE = 0.3
TOLERANCE_PERCENT = 1
PLAN_CAUSES = ("order_left_unbooked", "wrong_truck", "missed_swap", "truck_not_worth_fee", "loading_not_optimal")


@dataclass(frozen=True)
class Loss:
    """Dollars over the optimum, and why."""

    code: str
    dollars: int
    message: str
    step: int | None = None
    region_id: str | None = None
    """Set for a loss in the plan."""

    @property
    def text(self) -> str:
        return f"In {self.region_id}, {self.message}" if self.region_id else self.message


class BookingSteps(Record):
    """When a region's plan was made, so that a loss in it can name a step."""

    last: int | None = None
    """The last step that booked or unbooked."""
    orders: dict[str, int] = {}
    """By id, the step that put each order on its truck."""

    def after(self, step: int, old: Mapping[str, str], new: Mapping[str, str]) -> Self:
        """The steps once a call has changed the bookings from `old` to `new`."""
        orders = {each: self.orders.get(each, step) if old.get(each) == new[each] else step for each in new}
        return self.replace(last=step, orders=orders)

    def step_of(self, order_ids: Iterable[str]) -> int | None:
        """When the latest of these orders was booked. If none is booked, it is the region's last booking step."""
        return max((self.orders[each] for each in order_ids if each in self.orders), default=self.last)


def grade_plan(
    regions: Sequence[Region],
    penalties: Sequence[Loss] = (),
    idle_penalties: int = 0,
    remarks: Mapping[str, str] | None = None,
    steps: Mapping[str, BookingSteps] | None = None,
) -> Grade:
    """Waits for the solver, unless these regions have been solved before.

    `penalties` are the losses outside the plan, and any of them forfeits success. `idle_penalties` is what they would
    come to for an agent that did nothing, which is where the score reaches 0. `remarks` has text to add to
    each loss in a region, and `steps` says when its plan was made. Both are by the region's id.
    """
    best_costs = [optimum(region).cost() for region in regions]
    best = sum(best_costs)
    plan_losses = [
        loss
        for region, best_cost in zip(regions, best_costs, strict=True)
        for loss in _losses(region, best_cost, (steps or {}).get(region.region_id, BookingSteps()))
    ]
    penalty = sum(loss.dollars for loss in penalties)
    cost = sum(region.cost() for region in regions) + penalty
    greedy_cost = sum(greedy(region).cost() for region in regions)
    idle_cost = sum(region.replace(bookings={}).cost() for region in regions) + idle_penalties

    regret = cost - best
    value = score(regret, max(greedy_cost - best, best / 10), idle_cost - best)
    causes = causes_of([*penalties, *plan_losses], 1 - value, regret, remarks)
    breakdown: dict[str, float] = {"cost": cost, "optimum": best, "greedy": greedy_cost, "regret": regret}
    breakdown |= {code: sum(loss.dollars for loss in plan_losses if loss.code == code) for code in PLAN_CAUSES}
    breakdown["penalties"] = penalty
    success = not penalties and 100 * regret <= TOLERANCE_PERCENT * best
    return Grade(score=value, success=success, breakdown=breakdown, causes=causes)


def causes_of(
    losses: Sequence[Loss], lost: float, regret: int, remarks: Mapping[str, str] | None = None
) -> list[Cause]:
    """Divides the `lost` score among the losses, in proportion to their dollars."""
    remarks = remarks or {}
    return [
        Cause(
            code=each.code,
            step=each.step,
            message=f"${each.dollars}: {each.text}{remarks.get(each.region_id or '', '')}",
            lost=lost * each.dollars / regret,
        )
        for each in losses
        if each.dollars
    ]


def score(regret: float, greedy_regret: float, idle_regret: float) -> float:
    """1 with no regret, GREEDY_SCORE at greedy's, and 0 at that of doing nothing. It is steepest near the optimum."""
    if regret == 0:
        return 1.0
    if regret >= idle_regret:
        return 0.0
    greedy_regret = min(greedy_regret, idle_regret / 2)
    if regret <= greedy_regret:
        return 1 / (1 + (1 / GREEDY_SCORE - 1) * regret / greedy_regret)
    return GREEDY_SCORE * (idle_regret - regret) / (idle_regret - greedy_regret)


def _losses(region: Region, best_cost: int, steps: BookingSteps) -> Iterator[Loss]:
    """The small changes that would have saved money, each made after the one before, and then whatever is left.

    They are not a comparison with the solver's bookings, because another version of HiGHS may find other ones.
    """
    booked = region.bookings
    for earlier, (change, improved) in enumerate(improvements(region)):
        code, fault, advice = _describe(region, change)
        when = f"after {earlier} other suggested {'changes' if earlier > 1 else 'change'}, " if earlier else ""
        message = f"{when}{fault}. {advice} would save this much."
        step = steps.step_of(each for each in change if each in booked)
        yield Loss(code, region.cost() - improved.cost(), message, step, region.region_id)
        region = improved
    if region.cost() > best_cost:
        message = f"the best plan costs ${best_cost}, and takes several changes at once."
        yield Loss("loading_not_optimal", region.cost() - best_cost, message, steps.last, region.region_id)


def _describe(region: Region, change: Change) -> tuple[str, str, str]:
    """The cause's code, what is wrong, and the change in words."""
    (order_id, truck_id), *others = change.items()
    old_truck_id = region.bookings.get(order_id)
    if not any(change.values()):
        return "truck_not_worth_fee", f"{old_truck_id} is not worth its fee", "Unbooking its orders"
    if others:
        places = (f"{each} ({region.bookings.get(each, 'unbooked')})" for each in change)
        return "missed_swap", f"{' and '.join(places)} are in each other's place", "Swapping them"
    if old_truck_id:
        return "wrong_truck", f"{order_id} is on {old_truck_id}", f"Moving it to {truck_id}"
    return "order_left_unbooked", f"{order_id} is unbooked", f"Booking it on {truck_id}"
