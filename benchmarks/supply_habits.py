"""Scores simple fixed strategies in each of supply's roles, to show which scores need no skill."""

import argparse
from random import Random
from statistics import fmean

import opsgym
from opsgym.environment import Policy
from opsgym.envs.supply import heuristics, policies
from opsgym.types import Json

ROLES = ("joint", "center", "warehouse")


def sell_off(view: Json) -> Json:
    return {"central_liquidations": [{"sku": sku, "units": units} for sku, units in view["stock"].items() if units]}


def standing_order(view: Json) -> Json:
    """Buy one unit of each SKU a round, and send one of each to the warehouses in turn."""
    names, left = list(view["warehouses"]), view["rounds"] - view["round"]
    held = [sku for sku, units in view["stock"].items() if units and left]
    return {
        "central_procurements": [{"sku": sku, "units": 1} for sku in view["stock"] if left > 4],
        "central_replenishments": [{"to_warehouse": names[left % len(names)], "sku": sku, "units": 1} for sku in held],
    }


def accept_all(observation: Json) -> Json:
    return heuristics.decide_all(observation, "accept")


def accept_from_stock(observation: Json) -> Json:
    """Accept what the shelf covers and reject the rest when it is due, with no offers or requests."""
    views = observation["warehouses"].items()
    decisions = {name: heuristics.warehouse_action(view).get("order_decisions", []) for name, view in views}
    return {"warehouse_actions": {name: {"order_decisions": each} for name, each in decisions.items()}}


def habit(center, warehouses) -> Policy:
    def act(observation: Json, rng: Random) -> Json:
        action = warehouses(observation) if "warehouses" in observation else {}
        return action | ({"central_action": center(observation["center"])} if "center" in observation else {})

    return act


HABITS = {
    "Sell off the depot; accept everything": habit(sell_off, accept_all),
    "Idle center; accept only from stock": habit(lambda view: {}, accept_from_stock),
    "Standing order; accept everything": habit(standing_order, accept_all),
    "Standing order; accept only from stock": habit(standing_order, accept_from_stock),
    "`baseline`": policies.baseline,
}


def cell(task: str, role: str, policy: Policy, seeds: int) -> str:
    env, grades = opsgym.make("supply", task, split="test", options={"role": role}), []
    for seed in range(seeds):
        observation, done = env.reset(seed=seed), False
        while not done:
            observation, _, done, _ = env.step(policy(observation, Random()))
        grades.append(env.grade())
    return f"{fmean(each['score'] for each in grades):.2f} ({fmean(each['success'] for each in grades):.0%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", nargs="?", default="v2_train_easy")
    parser.add_argument("--seeds", type=int, default=100)
    arguments = parser.parse_args()
    print("| Center; warehouses |", " | ".join(f"`{role}`" for role in ROLES), "|\n|---|---|---|---|")
    for name, policy in HABITS.items():
        print(f"| {name} |", " | ".join(cell(arguments.task, role, policy, arguments.seeds) for role in ROLES), "|")


if __name__ == "__main__":
    main()
