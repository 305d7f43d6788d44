"""The office environment: triage an inbox, clean a table of customers, decide support tickets."""

from opsgym.envs.office import calls, grading, hidden, policies, rules, scenarios, schemas, shortcuts, texts, views
from opsgym.envs.office.config import OfficeConfig
from opsgym.envs.office.models import Action, Observation, Setup, State


class Office(Setup):
    name = "office"
    version = 2
    description = "Three desk jobs: triage an inbox, clean a table of customers and decide support tickets."
    tasks = scenarios.TASKS
    policies = policies.POLICIES
    config_type = OfficeConfig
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
    tool_of = schemas.tool_of
    shortcuts = shortcuts.shortcuts
    chance = hidden.chance
    with_other_answers = hidden.with_other_answers
    with_prose = hidden.with_prose
