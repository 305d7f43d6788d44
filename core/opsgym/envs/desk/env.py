"""The desk's tasks, what an agent is told, and how a step is played."""

import json
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from random import Random
from typing import Any

from opsgym import (
    Chance,
    Environment,
    Grade,
    Info,
    Json,
    Policy,
    Progress,
    Scenario,
    Task,
    ToolCall,
    ToolError,
    Transition,
)
from opsgym.envs.desk import audit, grading, policies, regions, scenarios
from opsgym.envs.desk.customers import ASKABLE
from opsgym.envs.desk.models import Answer, DeskConfig, Observation, State
from opsgym.envs.desk.planning import BookingSteps
from opsgym.envs.desk.planning import actions as planning
from opsgym.envs.desk.tools import SCHEMAS, TOOLS, Action, Reply, action, signature, ticket_view
from opsgym.envs.shared.data_files import load
from opsgym.envs.shared.schemas import object_of, one_of

_RULES = load("desk", "rules.toml")
_SERVICE_TOOLS = tuple(name for name in TOOLS if name != "close_shift")
_TOOLS_OF = {
    "ticket": ("get_order", "get_customer", "get_product", *scenarios.TICKET_WRITES, "close_ticket"),
    "conversation": tuple(name for name in _SERVICE_TOOLS if name != "release_order"),
    "dispatch": (*planning.DISPATCH_TOOLS, "close_shift"),
    "shift": (*_SERVICE_TOOLS, *planning.TOOLS, "close_shift"),
}
_TIMED_OUT = "The call timed out. It may or may not have been applied."


class Desk(Environment[DeskConfig, State, Action]):
    name = "desk"
    version = 1
    description = "One shop's desk: handle tickets by a handbook, and load the day's trucks at the least cost."
    tasks = {
        "ticket": Task("Handle one short ticket by the handbook.", "easy", 10),
        "conversation": Task("Serve one customer, who must be questioned.", "medium", 40),
        "dispatch": Task("Load the day's trucks at the least cost.", "hard", 40),
        "shift": Task("Handle the tickets and load the trucks, while news arrives and writes time out.", "hard", 360),
    }
    policies = policies.POLICIES
    checkpoint_steps = 16
    config_type = DeskConfig
    state_type = State
    action_type = Action
    observation_type = Observation
    web_view = Path(__file__).with_name("web")
    slow_grade = True

    def __init__(self, task: str | None = None, config: Json | None = None, options: Json | None = None) -> None:
        super().__init__(task, config, options)
        self.slow_grade = self.task in ("dispatch", "shift")
        if self.slow_grade:
            self.audit_config, self.audit_seed_share = {"regions": 2, "orders": 8, "tickets": 6}, 0.1
        if self.task == "shift" and not self.config.max_steps:
            # The budget is about three times what careful play takes, at any size.
            self.max_steps = min(1000, 60 + 50 * self.config.regions * self.config.tickets // 3)

    def generate(self, scenario: Scenario) -> State:
        rng, held_out = scenario.rng(), scenario.split in ("test", "private")
        match self.task:
            case "ticket":
                return scenarios.ticket(rng, held_out)
            case "conversation":
                return scenarios.conversation(rng, held_out)
            case "dispatch":
                return scenarios.dispatch(rng, self.config)
        return scenarios.shift(rng, held_out, self.config)

    def observe(self, state: State, progress: Progress) -> Observation:
        first, last = progress.step_count == 0, state.last
        return Observation(
            task=self.task,
            rules=self.rules() if first else None,
            handbook=(state.handbook or None) if first or self.task == "ticket" else None,
            regions=[each.region_id for each in state.regions],
            open_tickets=_open_tickets(state),
            ticket=ticket_view(state.tickets[state.in_view]) if state.in_view else None,
            tool=last.tool,
            message=last.message,
            result=last.result,
            tables=last.tables,
            step_count=progress.step_count,
            max_steps=self.max_steps,
            done=progress.done,
        )

    def service_call(self, state: State, action: Action) -> ToolCall | None:
        try:
            return self._call(state, action)
        except ToolError:
            return None  # `settle` meets the same error, and answers with it

    def _call(self, state: State, action: Action) -> ToolCall | None:
        if action.tool not in (offered := _TOOLS_OF[self.task]):
            raise ToolError(f"There is no tool {action.tool[:40]!r}. The tools are {', '.join(offered)}.")
        if action.tool in planning.TOOLS:
            return planning.service_call(state.regions, action.tool, action.parameters)
        return action.parsed.call(state)

    def settle(self, state: State, action: Action | None, result: Any, step: int) -> Transition[State]:
        """No step has a reward, since any would hint at the grade. The ending pays the score."""
        if action is None:
            return _refused(state, None, "That turn made no call, and cost a step.")
        if result is None:
            try:
                self._call(state, action)
            except ToolError as error:
                result = error
        if isinstance(result, ToolError):
            return _refused(state, action.tool if action.tool in SCHEMAS else None, str(result))

        if action.tool in planning.TOOLS:
            reply = _planning_reply(state, action, result, step)
        else:
            reply = action.parsed.apply(state, result)
        if reply.wrote:
            reply = _written(state, action, reply, reply.wrote, step)
        after, message, found = reply.state, reply.message, reply.result
        over = action.tool == "close_shift" if state.regions else not _open_tickets(after)
        if after.news and (over or action.tool == "book_orders"):
            after, news = regions.announce(after, closing=over)
            if news:
                message = " ".join(("The shift is still open." if over else message, *news))
                found, over = (found or {}) | {"news": news}, False
                for region_id in [each.region_id for each in state.news if each not in after.news]:
                    after = after.unseen("view_region", region_id)
        after = after.replace(last=Answer(tool=action.tool, message=message, result=found, tables=reply.tables))
        return Transition(after, {}, message, ending="completed" if over else None)

    def grade(self, state: State) -> Grade:
        return grading.grade(state, self.config)

    def final_return(self, state: State, grade: Grade) -> float | None:
        return grade["score"]

    def solution(self, state: State) -> Json | None:
        return {"plans": grading.plans(state)} if state.regions else None

    def rules(self) -> str:
        return self._rules

    @cached_property
    def _rules(self) -> str:
        parts = {
            "ticket": [_RULES["ticket"]],
            "conversation": [_RULES["conversation"], _RULES["handbook"], _RULES["conversation_grade"]],
            "dispatch": [planning.RULES, _RULES["dispatch"]],
            "shift": [_RULES["shift"], _RULES["handbook"], planning.RULES, _RULES["shift_grade"]],
        }[self.task]
        text = "\n\n".join(parts).format(
            askable=", ".join(ASKABLE),
            replacement_due_day=regions.REPLACEMENT_DUE_DAY,
            replacement_late_cost=regions.REPLACEMENT_LATE_COST,
            **dict(self.config),
        )
        if self.task == "ticket":
            return "\n".join((text, "Tools:", *map(signature, _TOOLS_OF[self.task])))
        tools = (f"- {signature(name)}: {SCHEMAS[name]['description']}" for name in _TOOLS_OF[self.task])
        return "\n".join((text, "", "Tools:", *tools))

    def describe(self, observation: Json, info: Info | None) -> str:
        if not info and not observation["step_count"]:
            return _opening(observation)
        result, left = observation["result"], observation["max_steps"] - observation["step_count"]
        if tables := observation.get("tables"):
            lines = [tables, *result.get("news", ())]
        elif result and "error" not in result and "news" not in result:
            lines = [observation["message"], json.dumps(result, ensure_ascii=False, separators=(",", ":"))]
        else:
            lines = [observation["message"]]
        warning = [f"Steps left: {left}."] if left <= observation["max_steps"] // 4 and not observation["done"] else []
        return "\n".join((*lines, *warning))

    def tools(self) -> list[Json]:
        return [SCHEMAS[name] for name in _TOOLS_OF[self.task]]

    def reply_schema(self) -> Json:
        examples = [action("get_order", order_id="O123")] if self.task != "dispatch" else []
        if "book_orders" in _TOOLS_OF[self.task]:
            loads = [{"truck_id": "T123", "order_ids": ["O123", "O456"]}]
            examples.append(action("book_orders", region_id="north", loads=loads))
        parameters = {"anyOf": [each["parameters"] for each in self.tools()]}
        return object_of(tool=one_of(*_TOOLS_OF[self.task]), parameters=parameters) | {"examples": examples}

    def action_from_call(self, name: str, arguments: Json) -> Json:
        return {"tool": name, "parameters": arguments}

    def with_prose(self, action: Json, text: str) -> Json | None:
        if self.task == "dispatch":
            return None
        if action["tool"] != "close_ticket":
            return action
        return action | {"parameters": action.get("parameters", {}) | {"note": text}}

    def shortcuts(self) -> Mapping[str, Policy]:
        return policies.shortcuts(self.task)

    def chance(self) -> Chance:
        return audit.chance(self.task)

    def with_other_answers(self, state: State, rng: Random) -> State | None:
        return audit.with_other_answers(state, rng)


def _open_tickets(state: State) -> int:
    return sum(each.outcome is None for each in state.tickets.values())


def _opening(observation: Json) -> str:
    lines = [observation["handbook"]] if observation.get("handbook") else []
    if ticket := observation["ticket"]:
        writer = (
            f"about customer {ticket['customer_id']}"
            if ticket["channel"] == "staff"
            else f"from {ticket['customer_id']}"
        )
        lines.append(f"Ticket {ticket['ticket_id']}, {ticket['channel']} {writer}: {ticket['text']}")
    else:
        tickets = f" Open tickets: {count}." if (count := observation["open_tickets"]) else ""
        lines.append(f"Regions: {', '.join(observation['regions'])}.{tickets} Today is day 0.")
    if observation["task"] != "ticket":
        lines.append(f"You have {observation['max_steps']} steps.")
    return "\n\n".join(lines)


def _refused(state: State, tool: str | None, reason: str) -> Transition[State]:
    last = Answer(tool=tool, message=reason, result={"error": "refused"})
    return Transition(state.replace(last=last), {}, reason, valid=False)


def _planning_reply(state: State, action: Action, result: Any, step: int) -> Reply:
    changed, tables, found = planning.apply(state.regions, action.tool, result)
    after, region_id, shelf = state.replace(regions=changed), found["region_id"], None
    if action.tool == "view_region":
        after = after.saw(action.tool, region_id)
    if action.tool in ("book_orders", "unbook_orders"):
        old = state.region(region_id).bookings
        steps = state.booking_steps.get(region_id, BookingSteps()).after(step, old, result.bookings)
        after = after.replace(booking_steps=state.booking_steps | {region_id: steps})
    if action.tool == "correct_stock":
        given = (action.parameters[name].strip().lstrip("#").upper() for name in ("warehouse_id", "product_id"))
        shelf = "/".join((region_id, *given))
    refused = f" Orders refused: {len(found['refused'])}." if found.get("refused") else ""
    message = f"The cost of {region_id} is ${found['cost']}.{refused}" if "cost" in found else "Found."
    return Reply(after, message, found, tables, wrote=shelf)


def _written(before: State, action: Action, reply: Reply, record_id: str, step: int) -> Reply:
    """Notes the step of a write, and lets it time out if it is due to."""
    fate = before.timeouts.get(record_id)
    after = before if fate == "lost" else reply.state.replace(written_at=before.written_at | {record_id: step})
    if fate is None:
        return Reply(after, reply.message, reply.result, reply.tables)
    after = after.replace(timeouts={name: each for name, each in before.timeouts.items() if name != record_id})
    call = {"tool": action.tool, "parameters": action.parameters}
    after = after.unseen("get_order", record_id).unseen("get_ticket", record_id)
    return Reply(after, _TIMED_OUT, {"error": "timeout", "call": call})
