"""Compares supply's policies with an upper bound on welfare, from HiGHS.

The bound comes from a relaxed problem with every order known: signals can be used any number of times, any lot may
leave first, and fairness is free. The script fails if a policy exceeds the bound, or if the planner closes less
than 85% of the gap.
"""

import argparse
import sys
import time
from collections import defaultdict
from itertools import product
from random import Random
from statistics import fmean

from highspy import Highs

from opsgym.environment import Privileged
from opsgym.envs.supply import Supply, grading, planner
from opsgym.envs.supply.models import Costs, World
from opsgym.episode import Episode
from opsgym.types import Grade
from opsgym_services.inventory.network.records import CATALOGUE, CENTER, FRESH_ROUNDS, SPOILED_PERCENT

COLUMNS = {
    "No-op": "noop",
    "Naive": "naive",
    "Idle center": "idle_center",
    "Baseline": "baseline",
    "Planner": "reference",
}
LEAST_CLOSED = 0.85


class Relaxation:
    """A flow of units through (round, site, SKU, age). Only milk has ages, and the last stands for all older."""

    def __init__(self, world: World, costs: Costs) -> None:
        self.world, self.costs, self.limits = world, costs, world.opening.limits
        self.drivers = dict(world.opening.warehouses)
        self.solver = Highs()
        self.solver.silent()
        self.flows: dict[tuple, list] = defaultdict(list)  # what enters a node, less what leaves it
        for day in range(1, world.rounds + 1):
            self._buy_and_ship(day)
            self._transfer(day)
            self._keep(day)
        self.lost = self._serve()
        opening = {(1, lot.site, lot.sku, 0): lot.units for lot in world.opening.lots}
        for node, flows in self.flows.items():
            if node[0] <= world.rounds:
                self.solver.addConstr(self.solver.qsum(flows) == -opening.get(node, 0))

    def bound(self) -> float:
        """The dual bound after the root node, which holds whether or not the search would go on."""
        for option, value in {"mip_max_nodes": 1, "mip_rel_gap": 0.005, "mip_heuristic_effort": 0.0}.items():
            self.solver.setOptionValue(option, value)
        self.solver.run()
        return -self.solver.getInfo().mip_dual_bound - self.lost

    def _arc(self, cost: float, source: tuple | None, target: tuple | None):
        units = self.solver.addVariable(obj=cost)
        if source:
            self.flows[source].append(-units)
        if target:
            self.flows[target].append(units)
        return units

    def _buy_and_ship(self, day: int) -> None:
        solver, limits = self.solver, self.limits
        arrives = day + limits.lead_time
        bought = [self._arc(each.cost, None, (arrives, CENTER, sku, 0)) for sku, each in CATALOGUE.items()]
        solver.addConstr(solver.qsum(bought) <= limits.buy_cap)
        for sku, age in GOODS:
            self._arc(-self.costs.salvage * CATALOGUE[sku].cost, (day, CENTER, sku, age), None)
        trucks, shipped = [], []
        for name in self.drivers:
            load = [
                self._arc(self.costs.shipment, (day, CENTER, sku, age), (day + 1, name, sku, older(sku, age)))
                for sku, age in GOODS
            ]
            trucks.append(solver.addBinary())
            solver.addConstr(solver.qsum(load) <= limits.ship_cap * trucks[-1])
            shipped += load
        solver.addConstr(solver.qsum(shipped) <= limits.ship_cap)
        solver.addConstr(solver.qsum(trucks) <= limits.trucks)

    def _transfer(self, day: int) -> None:
        moved = []
        for name, (sku, age) in product(self.drivers, GOODS):
            moved.append(self._arc(self.costs.matched_transfer, (day, name, sku, age), (day, "road", sku, age)))
            self._arc(0, (day, "road", sku, age), (day, name, sku, age))
        self.solver.addConstr(self.solver.qsum(moved) <= self.limits.transfer_cap)

    def _keep(self, day: int) -> None:
        costs = self.costs
        for site, (sku, age) in product((CENTER, *self.drivers), GOODS):
            node, cost = (day, site, sku, age), CATALOGUE[sku].cost
            holding = costs.depot_holding if site == CENTER else costs.warehouse_holding
            leftover = costs.leftover * cost * (day == self.world.rounds)
            kept = self._arc(holding + leftover, node, (day + 1, site, sku, older(sku, age)))
            if age == FRESH_ROUNDS:
                spoiled = self._arc(holding + costs.spoilage * cost, node, None)
                self.solver.addConstr((100 - SPOILED_PERCENT) * spoiled >= SPOILED_PERCENT * kept)

    def _serve(self) -> float:
        """Returns the cost of rejecting every order. Each delivery's objective term recovers that order's part."""
        solver, lost, trips = self.solver, 0.0, defaultdict(list)
        for order in self.world.orders:
            value = order.units * CATALOGUE[order.sku].value
            lost += self.costs.rejected * value
            gain = value * (1 + self.costs.rejected) - self.costs.delivery * order.units
            days = {day: solver.addBinary(obj=-gain) for day in range(order.placed, order.due + 1)}
            solver.addConstr(solver.qsum(days.values()) <= 1)
            for day, goes in days.items():
                trips[day, order.warehouse].append(goes)
                self.flows[day, order.warehouse, order.sku, "out"].append(-order.units * goes)
        for (day, name), going in trips.items():
            solver.addConstr(solver.qsum(going) <= self.drivers[name])
            for sku, age in GOODS:
                self._arc(0, (day, name, sku, age), (day, name, sku, "out"))
        return lost


GOODS = [(sku, age) for sku, each in CATALOGUE.items() for age in range(FRESH_ROUNDS + 1 if each.spoils else 1)]


def older(sku: str, age: int) -> int:
    return min(age + 1, FRESH_ROUNDS) if CATALOGUE[sku].spoils else 0


def play(episode: Episode, name: str) -> Grade:
    policy, rng = Supply.policies[name], Random(0)
    while not episode.progress.done:
        action = policy.act(episode.state, rng) if isinstance(policy, Privileged) else policy(episode.observe(), rng)
        episode, _ = episode.step(action)
    return episode.progress.grade


def measure(task: str, seed: int) -> dict[str, float]:
    episode = Episode.start(Supply(task), "test", seed)
    world, config = episode.state.world, episode.state.config
    seconds, spans = [], []
    for role in ("joint", "center", "warehouse"):
        started = time.process_time()
        planner.plan(world, config, role)
        seconds.append(time.process_time() - started)
        naive, planned = grading.anchors(world, config, role)
        spans.append(planned - naive)
    row = {"bound": Relaxation(world, config.costs).bound(), "seconds": max(seconds), "span": min(spans)}
    for name in COLUMNS.values():
        grade = play(episode, name)
        row |= {name: grade["breakdown"]["welfare"], f"{name} score": grade["score"]}
    return row | {"closed": (row["reference"] - row["naive"]) / (row["bound"] - row["naive"])}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(Supply.tasks))
    parser.add_argument("--seeds", type=int, default=30)
    arguments = parser.parse_args()
    print("| Task |", " | ".join(COLUMNS), "| Upper bound | Gap closed: mean, least |")
    print("|---" * (len(COLUMNS) + 3) + "|")
    everything = []
    for task in arguments.tasks:
        rows = [measure(task, seed) for seed in range(arguments.seeds)]
        mean = {name: fmean(row[name] for row in rows) for name in rows[0]}
        cells = [f"{mean[name]:.0f} ({mean[f'{name} score']:.2f})" for name in COLUMNS.values()]
        closed = f"{mean['closed']:.1%}, {min(row['closed'] for row in rows):.1%}"
        print(f"| `{task}` |", " | ".join(cells), f"| {mean['bound']:.0f} | {closed} |", flush=True)
        everything += rows
    print(f"\nThe slowest plan of any role took {max(row['seconds'] for row in everything):.2f} s of CPU.")
    print(f"The planner's smallest lead over naive play in any role was {min(row['span'] for row in everything):.0f}.")
    above = sum(row[name] > row["bound"] + 1e-4 for row in everything for name in COLUMNS.values())
    short = sum(row["closed"] < LEAST_CLOSED for row in everything)
    print(f"Episodes above the bound: {above}. Scenarios where the planner closes under {LEAST_CLOSED:.0%}: {short}.")
    return 1 if above or short else 0


if __name__ == "__main__":
    sys.exit(main())
