"""The triage environment: work a queue of support tickets by the desk's written policy."""

from opsgym.envs.triage import calls, grading, hidden, policies, rules, scenarios, schemas, shortcuts, texts, views
from opsgym.envs.triage.config import TriageConfig, TriageOptions
from opsgym.envs.triage.models import Action, Observation, Setup, State


class Triage(Setup):
    name = "triage"
    version = 2
    description = "A support desk: classify, route, escalate and answer tickets by a written policy."
    tasks = scenarios.TASKS
    policies = policies.POLICIES
    config_type = TriageConfig
    options_type = TriageOptions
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
