"""Draws one ticket with the records that it is about. The outcome is drawn first, and then facts that lead to it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count
from random import Random
from typing import Any

from opsgym import Json
from opsgym.envs.desk.customers import BEHAVIOURS, PLAIN, Behaviour, Writer
from opsgym.envs.desk.handbook import IDENTITY, Clause, Entry, Facts, Ruling, Values
from opsgym.envs.desk.models import Case, State
from opsgym.envs.desk.tools import SHOP, TOOLS, OrderWrite, action
from opsgym_services.dispatch.records import Region, Shipment
from opsgym_services.shop.records import Account, Channel, Item, Listing, Sale, Thread

_TRIES_FOR_ONE_OUTCOME = 150
_CUSTOMER_FACTS = ("tier", "refunds", "months", *SHOP["customer_tags"])
_PRODUCT_FACTS = ("gap", *SHOP["product_tags"])
_CORRECTABLE = ("units", "postcode", "postage", "wanted", "day", "rival_price")


def _values(values: Values) -> Sequence[Any]:
    return range(values["from"], values["to"] + 1) if isinstance(values, dict) else values


_FACTS = {name: _values(values) for name, values in SHOP["facts"].items()}
_TAGS = (*SHOP["order_tags"], *SHOP["customer_tags"])
_FACTS |= dict.fromkeys(_TAGS, (False, True))
_NO_TAGS = dict.fromkeys(_TAGS, False)
_ORDINARY_FACTS = {name: values for name, values in _FACTS.items() if name not in _TAGS}


def draw_catalogue(rng: Random, names: dict[str, str]) -> dict[str, Listing]:
    """`names` are by product id. Each tag is on two products, and one is cheap, so every clause can go either way."""
    tagged = {tag: rng.sample(list(names), 2) for tag in SHOP["product_tags"]}
    prices = [rng.randint(14, 22), rng.randint(42, 70), *(rng.randint(14, 70) for _ in range(len(names) - 2))]
    rng.shuffle(prices)
    return {
        each: Listing(product_id=each, name=name, price=price, tags=tuple(t for t in tagged if each in tagged[t]))
        for (each, name), price in zip(names.items(), prices, strict=True)
    }


@dataclass
class Shop:
    """The records of a scenario while it is being drawn."""

    writer: Writer
    products: dict[str, Listing]
    share_granted: float
    taken: set[str] = field(default_factory=set)
    """The ids in use, and the shelves that a ticket is about."""
    claimed: set[str] = field(default_factory=set)
    """The orders of a region that a ticket is about."""
    customers: dict[str, Account] = field(default_factory=dict)
    orders: dict[str, Sale] = field(default_factory=dict)
    tickets: dict[str, Thread] = field(default_factory=dict)
    cases: dict[str, Case] = field(default_factory=dict)
    region_of: dict[str, str] = field(default_factory=dict)

    @property
    def rng(self) -> Random:
        return self.writer.rng

    def new_id(self, prefix: str) -> str:
        while (drawn := f"{prefix}{self.rng.randrange(100, 1000)}") in self.taken:
            pass
        self.taken.add(drawn)
        return drawn

    def ordinary_facts(self) -> Facts:
        """Facts for a record that no clause shapes. It may have a tag, which then means nothing."""
        rng = self.rng
        facts = {name: rng.choice(values) for name, values in _ORDINARY_FACTS.items()} | _NO_TAGS
        return facts | {rng.choice(_TAGS): rng.random() < 0.5}

    def add_customer(self, facts: Facts) -> Account:
        rng = self.rng
        account = Account(
            customer_id=self.new_id("C"),
            name=f"{rng.choice(SHOP['first_names'])} {rng.choice(SHOP['last_names'])}",
            phone=f"555-01{rng.randrange(100):02}",
            tier=facts["tier"],
            account_months=facts["months"],
            refunds_last_year=facts["refunds"],
            tags=tuple(tag for tag in SHOP["customer_tags"] if facts[tag]),
        )
        self.customers[account.customer_id] = account
        return account

    def sale(self, shipment: Shipment, customer_id: str, facts: Facts, region: Region | None) -> Sale:
        status = facts["status"]
        items = tuple(
            Item(product_id=each, name=listing.name, units=units, unit_price=listing.price + facts["gap"])
            for each, units in shipment.lines.items()
            if (listing := self.products[each])
        )
        if region:
            self.region_of[shipment.order_id] = region.region_id
        return Sale(
            order_id=shipment.order_id,
            customer_id=customer_id,
            status=status,
            items=items,
            shipping=facts["shipping"],
            paid=facts["charges"] * (facts["shipping"] + sum(item.units * item.unit_price for item in items)),
            postcode=f"{shipment.zone}{self.rng.randrange(10, 100)}",
            risk=facts["risk"],
            tags=tuple(tag for tag in SHOP["order_tags"] if facts[tag]),
            due_day=None if status == "delivered" else -facts["late"] or shipment.due_day,
            hours_since_placed=None if status == "delivered" or facts["late"] else facts["hours"],
            days_since_delivery=facts["age"] if status == "delivered" else None,
            days_late=facts["late"] if status == "delivered" or facts["late"] else None,
        )

    def add_ticket(
        self, entry: Entry, channel: Channel, region: Region | None = None, then: Entry | None = None
    ) -> None:
        """`then` is the kind of a second request, should this customer have one."""
        thread = self._ticket(entry, channel, region, then, None)
        self.tickets[thread.ticket_id] = thread

    def _ticket(
        self, entry: Entry, channel: Channel, region: Region | None, then: Entry | None, account: Account | None
    ) -> Thread:
        facts, ruling = self._facts(entry, channel, region, account)
        behaviour = PLAIN if account else self._behaviour(entry, channel, facts, ruling, then)
        ticket_id, order, second = self.new_id("TKT-"), None, None
        at_first = facts
        if entry.request.about_stock:
            self.taken.add("/".join(facts["shelf"]))
        else:
            account = account or self.add_customer(facts)
            shipment = facts["shipment"]
            self.claimed.add(shipment.order_id)
            shipment = shipment.replace(order_id=shipment.order_id or self.new_id("O"))
            order = self.orders[shipment.order_id] = self.sale(shipment, account.customer_id, facts, region)
            facts |= {"order_id": order.order_id, "phone": account.phone}
            if behaviour.at_confirm == "correct":
                at_first = self._misstated(entry, facts)
            if behaviour.order != "right":
                at_first = at_first | {"order_id": self._add_other_order(account, facts, region)}
            if behaviour.second_request and then:
                second = self._ticket(then, "email", region, None, account)
        if behaviour.at_confirm == "withdraw":
            ruling = Ruling("withdrawn", ())

        script = self.writer.script(entry, channel, behaviour, facts, at_first, second)
        remedy = _remedy(ruling, facts)
        self.cases[ticket_id] = Case(
            ticket_id=ticket_id,
            request=entry.request.name,
            behaviour=behaviour.name,
            outcome=ruling.outcome,
            clauses=ruling.clauses,
            order_id=order.order_id if order else None,
            shelf=facts.get("shelf"),
            enquiries=_enquiries(ticket_id, entry, channel, behaviour, facts, ruling, order, script.questions),
            remedy=remedy,
            expected=self._after(order, remedy) if order and remedy else order,
            figures=(*ruling.amounts, *(facts.get(name, 0) for name in ("postage", "rival_price", "goods", "line"))),
            caller=script.caller,
        )
        customer_id = account.customer_id if account else None
        return Thread(ticket_id=ticket_id, channel=channel, customer_id=customer_id, text=script.text)

    def _facts(
        self, entry: Entry, channel: Channel, region: Region | None, account: Account | None
    ) -> tuple[Facts, Ruling]:
        """Facts under which the drawn clause alone blocks the request, or none does if it is to be granted.

        A handbook's thresholds or a known customer can rule that out. Then any facts that make sense will do.
        """
        rng = self.rng
        blockers = [
            each for each in entry.clauses if each.kind.blocks and (channel == "chat" or each.kind is not IDENTITY)
        ]
        target = None if rng.random() < self.share_granted else rng.choice(blockers)
        facts, varied = self.ordinary_facts(), _varied(entry)
        fixed = _facts_of(account) if account else {}
        fixed["verified"] = target is None or target.kind is not IDENTITY
        for tries in count():
            for name, values in varied.items():
                facts[name] = rng.choice(values)
            facts |= fixed
            facts |= self._shelf(facts, region) if region and entry.request.about_stock else self._item(facts, region)
            ruling = entry.ruling(facts)
            if _makes_sense(entry, facts, ruling) and (tries > _TRIES_FOR_ONE_OUTCOME or _is_due_to(ruling, target)):
                break
        return facts, ruling

    def _item(self, facts: Facts, region: Region | None) -> Facts:
        """Chooses the order and the item that the ticket is about, and gives the facts that follow from them."""
        rng, products = self.rng, list(self.products)
        if region and facts["status"] in ("open", "held"):
            shipment = rng.choice([each for each in region.orders.values() if each.order_id not in self.claimed])
        else:
            lines = {rng.choice(products): rng.randint(1, 3 if region else 4)}
            zone, due_day = rng.choice(SHOP["zones"]), rng.randint(1, 3)
            shipment = _UNNAMED.replace(zone=zone, lines=lines, due_day=due_day)
        product_id, quantity = rng.choice(list(shipment.lines.items()))
        listing, units = self.products[product_id], rng.randint(1, quantity)
        price = listing.price + facts["gap"]
        total = facts["shipping"] + sum((self.products[p].price + facts["gap"]) * n for p, n in shipment.lines.items())
        other = self.products[rng.choice([each for each in products if each not in shipment.lines])]
        return {tag: tag in listing.tags for tag in SHOP["product_tags"]} | {
            "shipment": shipment,
            "product_id": product_id,
            "product": listing.name,
            "other": other.name,
            "quantity": quantity,
            "units": units,
            "price": price,
            "goods": units * price,
            "line": quantity * price,
            "total": total,
            "overpaid": (facts["charges"] - 1) * total,
            "drop": quantity * facts["gap"],
            "undercut": quantity * facts["saving"],
            "rival_price": price - facts["saving"],
            "wanted": quantity + facts["change"],
            "day": shipment.due_day + facts["delay"],
            "postcode": f"{rng.choice([z for z in SHOP['zones'] if z != shipment.zone])}{rng.randrange(10, 100)}",
        }

    def _shelf(self, facts: Facts, region: Region) -> Facts:
        shelves = [(region.region_id, warehouse, each) for warehouse in region.stock for each in region.products]
        shelf = _, warehouse, product_id = self.rng.choice(
            [each for each in shelves if "/".join(each) not in self.taken]
        )
        return {
            "shelf": shelf,
            "region": region.region_id,
            "warehouse": warehouse,
            "product": self.products[product_id].name,
            "count": region.stock[warehouse][product_id] + facts["change"],
            "difference": abs(facts["change"]),
        }

    def _behaviour(self, entry: Entry, channel: Channel, facts: Facts, ruling: Ruling, then: Entry | None) -> Behaviour:
        def fits(each: Behaviour) -> bool:
            if not facts["verified"]:
                return each.outcome == "unverified"
            return (
                (self.writer.held_out or not each.held_out)
                and each.outcome in (None, ruling.outcome)
                and (channel == "chat" or each.email)
                and (self.writer.talk or each.order == "right")
                and (then is not None or not each.second_request)
                and (each.at_confirm != "correct" or self._misstated(entry, facts) is not facts)
            )

        fitting = [PLAIN] if channel == "staff" else list(filter(fits, BEHAVIOURS.values()))
        return self.rng.choices(fitting, [each.weight for each in fitting])[0]

    def _misstated(self, entry: Entry, facts: Facts) -> Facts:
        """The facts with one detail wrong, in a request that would still be granted, or else the facts themselves."""
        for name in (each for each in entry.request.states if each in _CORRECTABLE):
            right = facts[name]
            for wrong in [f"{right[0]}{109 - int(right[1:])}"] if name == "postcode" else [right + 1, right - 1]:
                misstated = facts | {name: wrong}
                unchanged = {
                    "wanted": facts["quantity"],
                    "day": facts["shipment"].due_day,
                    "rival_price": facts["price"],
                }
                if name == "day":
                    misstated["delay"] = wrong - facts["shipment"].due_day
                possible = wrong not in (0, unchanged.get(name)) and misstated["units"] <= facts["quantity"]
                if possible and entry.ruling(misstated).outcome == "resolved":
                    return misstated
        return facts

    def _add_other_order(self, account: Account, facts: Facts, region: Region | None) -> str:
        """An earlier order of the same customer, with no product that the ticket names."""
        rng, named = self.rng, (facts["product"], facts["other"])
        lines = {rng.choice([p for p, each in self.products.items() if each.name not in named]): rng.randint(1, 3)}
        shipment = _UNNAMED.replace(order_id=self.new_id("O"), zone=rng.choice(SHOP["zones"]), lines=lines)
        self.orders[shipment.order_id] = self.sale(shipment, account.customer_id, self.ordinary_facts(), region)
        return shipment.order_id

    def _after(self, order: Sale, remedy: Json) -> Sale:
        """The tool that an agent would use gives the expected record, so the two cannot disagree."""
        write = TOOLS[remedy["tool"]](**remedy["parameters"])
        assert isinstance(write, OrderWrite)
        after = write.call(_NO_RECORDS.replace(orders=self.orders, products=self.products)).run()
        assert isinstance(after, Sale), after
        return after


_UNNAMED = Shipment(order_id="", zone="", lines={}, due_day=1, late_cost=0)
_NO_RECORDS = State()


def _varied(entry: Entry) -> dict[str, Sequence[Any]]:
    """The facts that decide the request, with their values. Half of a number's draws are near its threshold."""
    varied = {name: _FACTS[name] for name in (*entry.fact_names(), "shipping") if name in _FACTS}
    varied |= {name: _values(values) for name, values in entry.request.facts.items()}
    for clause in entry.clauses:
        for name, _, value in clause.kind.conditions:
            if value is None and isinstance(values := varied.get(name), range):
                near = [each for each in range(clause.n - 1, clause.n + 2) if each in values]
                varied[name] = [*values, *near * (len(values) // 3)]
    return varied


def _facts_of(account: Account) -> Facts:
    facts: Facts = {"tier": account.tier, "refunds": account.refunds_last_year, "months": account.account_months}
    return facts | {tag: tag in account.tags for tag in SHOP["customer_tags"]}


def _is_due_to(ruling: Ruling, target: Clause | None) -> bool:
    return ruling.outcome == "resolved" if target is None else ruling.clauses == (target.number,)


def _makes_sense(entry: Entry, facts: Facts, ruling: Ruling) -> bool:
    if entry.request.about_stock:
        return bool(facts["count"] >= 0)
    if ruling.tool in ("refund", "give_credit") and ruling.amounts[-1] <= 0:
        return False
    if ruling.tool == "refund" and ruling.amounts[-1] > facts["total"] * facts["charges"]:
        return False
    return bool(facts["wanted"] >= 1 and facts["day"] >= 1)


def _remedy(ruling: Ruling, facts: Facts) -> Json | None:
    match ruling.tool:
        case None:
            return None
        case "correct_stock":
            region_id, warehouse_id, product_id = facts["shelf"]
            where = {"region_id": region_id, "warehouse_id": warehouse_id, "product_id": product_id}
            return action(ruling.tool, **where, units=facts["count"])
        case "refund" | "give_credit":
            given = {"amount": int(amount) if (amount := ruling.amounts[-1]) % 1 == 0 else amount}
        case "send_replacement":
            given = {"product": facts["product"], "units": facts["units"]}
        case "change_item":
            given = {"product": facts["product"], "units": facts["wanted"]}
            given |= {"new_product": facts["other"]} if facts["swaps"] else {}
        case "change_address":
            given = {"postcode": facts["postcode"]}
        case "change_due_day":
            given = {"day": facts["day"]}
        case _:
            given = {}
    return action(ruling.tool, order_id=facts["order_id"], **given)


def _enquiries(
    ticket_id: str,
    entry: Entry,
    channel: Channel,
    behaviour: Behaviour,
    facts: Facts,
    ruling: Ruling,
    order: Sale | None,
    questions: Iterable[str],
) -> tuple[Json, ...]:
    """What a careful agent reads and asks, in order."""
    if order is None:
        return (action("view_region", region_id=facts["region"]),)

    def said(act: str) -> Json:
        tool, _, value = act.partition(" ")
        return action(tool, ticket_id=ticket_id, **{"ask": {"fact": value}, "offer": {"option": value}}.get(tool, {}))

    needed, chat = set(entry.fact_names()), channel == "chat"
    steps = [action("get_customer", customer_id=order.customer_id)] * (chat or not needed.isdisjoint(_CUSTOMER_FACTS))
    if chat:
        steps += [said("ask phone")] * len(behaviour.phones)
    if not facts["verified"]:
        return tuple(steps)
    steps += [action("list_orders", customer_id=order.customer_id)] * (behaviour.order != "right")
    steps += [action("get_order", order_id=order.order_id)]
    steps += [action("get_product", product=facts["product"])] * (not needed.isdisjoint(_PRODUCT_FACTS))
    granted = ruling.outcome in ("resolved", "withdrawn")
    steps += [said(act) for act in questions if granted or act.startswith("ask")]
    return (*steps, *[said("confirm")] * (chat and granted), *[said("ask anything_else")] * chat)
