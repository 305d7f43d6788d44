"""The logistics environment: find out what happened to an order, put it right, tell the customer."""

from opsgym.envs.logistics import calls, grading, hidden, policies, rules, scenarios, schemas, shortcuts, texts, views
from opsgym.envs.logistics.config import LogisticsConfig
from opsgym.envs.logistics.models import Action, Observation, Setup, State


class Logistics(Setup):
    name = "logistics"
    version = 2
    description = "An e-commerce operations desk: track an order, put it right and tell the customer."
    tasks = scenarios.TASKS
    policies = policies.POLICIES
    config_type = LogisticsConfig
    state_type = State
    action_type = Action
    observation_type = Observation

    generate = scenarios.generate
    observe = views.observe
    service_call = calls.service_call
    settle = rules.settle
    grade = grading.grade
    final_return = grading.final_return
    rules = texts.rules
    describe = texts.describe
    reply_schema = schemas.reply_schema
    tools = schemas.tools
    action_from_call = schemas.action_from_call
    with_prose = hidden.with_prose
    prose_in = hidden.prose_in
    shortcuts = shortcuts.shortcuts
    chance = hidden.chance
    with_other_answers = hidden.with_other_answers
