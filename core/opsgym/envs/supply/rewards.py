"""Prices a round's movements. Each amount is booked to one party, and welfare is the sum over all parties."""

import math
from collections import Counter, defaultdict

from opsgym.envs.supply.models import Role, SupplyConfig, Terms, World
from opsgym_services.inventory.network.records import CATALOGUE, CENTER, Movement, Network

NOBODY = "network"  # the party that is charged the fairness term, which counts only in the joint role
PAYMENTS = ("wholesale", "service_share", "broker_fees", "trades")

_OPPOSITE = ({"north", "south"}, {"east", "west"})


def route_cost(one: str, other: str) -> float:
    return 1.6 if "central" in (one, other) else 3.0 if {one, other} in _OPPOSITE else 2.2


def plays(role: Role, party: str) -> bool:
    """Whether a party's amounts count for a role."""
    return role == "joint" or (party == CENTER if role == "center" else party not in (CENTER, NOBODY))


class Ledger:
    def __init__(self, config: SupplyConfig) -> None:
        self._costs, self._shares = config.costs, config.shares
        self.terms: dict[str, Terms] = defaultdict(dict)

    def charge(self, party: str, term: str, amount: float) -> None:
        terms = self.terms[party]
        terms[term] = terms.get(term, 0.0) - amount

    def pay(self, payer: str, payee: str, term: str, amount: float) -> None:
        self.charge(payer, term, amount)
        self.charge(payee, term, -amount)

    def book(self, movement: Movement) -> None:
        kind, site, sku, units, price, seller = movement
        costs, shares, product = self._costs, self._shares, CATALOGUE[sku]
        cost, value = units * product.cost, units * product.value
        match kind:
            case "held":
                rate = costs.depot_holding if site == CENTER else costs.warehouse_holding
                self.charge(site, "holding", units * rate)
            case "bought":
                self.charge(CENTER, "procurement", cost)
            case "liquidated":
                self.charge(CENTER, "procurement", -costs.salvage * cost)
            case "shipped":
                self.charge(CENTER, "shipment", costs.shipment * units)
            case "invoiced":
                self.pay(site, CENTER, "wholesale", price * units)
            case "matched" | "proposed":
                rate = (
                    costs.matched_transfer if kind == "matched" else costs.proposed_transfer * route_cost(seller, site)
                )
                self.charge(site, "transfer", rate * units)
                self.pay(site, seller, "trades", price * units)
            case "brokered":
                self.pay(site, CENTER, "broker_fees", shares.broker_fee * product.fair_price * units)
            case "delivered":
                self.charge(site, "fulfilled", -value)
                self.charge(site, "delivery", costs.delivery * units)
                self.pay(site, CENTER, "service_share", shares.service * value)
            case "rejected" | "missed" | "ignored":
                # The center pays a share of the cost of rejecting. The warehouse pays all the extra for not rejecting.
                shared = shares.stockouts * costs.rejected * value
                self.charge(CENTER, "stockout", shared)
                self.charge(site, "stockout", getattr(costs, kind) * value - shared)
            case "spoiled":
                self.charge(site, "spoilage", costs.spoilage * cost)

    def close(self, world: World, network: Network, delivered: dict[str, int]) -> None:
        """Books the terms that apply once, after the last round."""
        for lot in network.lots:
            self.charge(lot.site, "leftover", self._costs.leftover * CATALOGUE[lot.sku].cost * lot.units)
        ordered: Counter[str] = Counter()
        for order in world.orders:
            ordered[order.warehouse] += order.units
        if rates := [delivered.get(name, 0) / units for name, units in ordered.items()]:
            mean = math.fsum(rates) / len(rates)
            deviation = math.fsum(abs(rate - mean) for rate in rates) / len(rates)
            self.charge(NOBODY, "fairness", min(self._costs.fairness * deviation, self._costs.fairness_cap))


def reward_terms(role: Role, by_party: dict[str, Terms]) -> Terms:
    """A role's reward, term by term. For the joint role this is the welfare."""
    merged: Terms = {}
    for party, terms in by_party.items():
        for term, amount in terms.items() if plays(role, party) else ():
            merged[term] = merged.get(term, 0.0) + amount
    cancelled = PAYMENTS if role == "joint" else ("trades",)
    return {term: amount for term, amount in merged.items() if term not in cancelled}


def total(role: Role, totals: dict[str, float]) -> float:
    return round(math.fsum(amount for party, amount in totals.items() if plays(role, party)), 6)
