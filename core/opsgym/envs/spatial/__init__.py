"""The spatial environment: read a warehouse floor plan in prose, and answer questions on it."""

from opsgym.envs.spatial import calls, grading, hidden, policies, rules, scenarios, schemas, shortcuts, texts, views
from opsgym.envs.spatial.config import SpatialConfig
from opsgym.envs.spatial.models import Action, Observation, Setup, State


class Spatial(Setup):
    name = "spatial"
    version = 2
    description = "A warehouse floor plan in prose: directions, zones, distances and moves."
    tasks = scenarios.TASKS
    policies = policies.POLICIES
    config_type = SpatialConfig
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
    with_prose = hidden.with_prose
    shortcuts = shortcuts.shortcuts
    chance = hidden.chance
    with_other_answers = hidden.with_other_answers
