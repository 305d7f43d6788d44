"""Small worlds built in place, and whole episodes of the generated ones."""

from random import Random

from opsgym.environment import Privileged
from opsgym.envs.supply import Supply, scenarios
from opsgym.envs.supply.models import Forecast, World
from opsgym.episode import Episode
from opsgym.types import Progress
from opsgym_services.inventory.network.records import CustomerOrder, Limits, Lot, Network, Site

MILK, RICE, INSULIN, CHARGER = "fresh_milk", "rice_bag_5kg", "insulin_pack", "usb_c_charger"
ROLES = ("joint", "center", "warehouse")
CALM = Forecast(pattern="festival", first=99, last=99, factor=2, skus=(), warehouses=(), longest_notice=5)


def built(lots, orders=(), rounds=9, role="joint", sites=(("north", 1), ("east", 2), ("south", 2))):
    """An episode with one truck, caps of 5 to ship and buy and 6 to transfer, and a lead time of 1."""
    opening = Network(
        rounds=rounds,
        limits=Limits(1, 5, 5, 1, 6),
        warehouses=[Site(*each) for each in sites],
        lots=[Lot(*each) for each in lots],
    )
    world = World(opening=opening, orders=[CustomerOrder(*each) for each in orders], forecast=CALM)
    env = Supply("easy", options={"role": role})
    return Episode(env, scenarios.initial_state(world, env.config, role), Progress())


def start(task, seed, role="joint", **config):
    return Episode.start(Supply(task, config, {"role": role}), "test", seed)


def steps(episode, policy, seed=0):
    """Each step as the episode after it and its info. `policy` is a function or a built-in's name."""
    policy, rng = Supply.policies.get(policy, policy), Random(seed)
    while not episode.progress.done:
        action = policy.act(episode.state, rng) if isinstance(policy, Privileged) else policy(episode.observe(), rng)
        episode, info = episode.step(action)
        yield episode, info


def finish(episode, policy, seed=0):
    return list(steps(episode, policy, seed))[-1][0]


def move(center=None, **warehouses):
    return {"central_action": center or {}, "warehouse_actions": warehouses}


def goods(sku, units, **rest):
    return {"sku": sku, "units": units, **rest}


def decide(decision, *ids):
    return [{"order_id": each, "decision": decision} for each in ids]


def answer(decision, proposal_id):
    return {"transfer_responses": [{"proposal_id": proposal_id, "decision": decision}]}


def match(seller, buyer, sku, units, **rest):
    ids = {"offer_signal_id": f"{seller}:offer:{sku}", "request_signal_id": f"{buyer}:request:{sku}"}
    return {**ids, "units": units, **rest}
