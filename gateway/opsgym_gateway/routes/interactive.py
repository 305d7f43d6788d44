"""The routes that only the web app needs: the server's models, the baseline's move, solutions and running episodes."""

import asyncio

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from opsgym.agents.policy import PolicyAgent
from opsgym.environment import Privileged
from opsgym.episode import already_over
from opsgym.errors import Conflict, Forbidden
from opsgym.replay import env_for
from opsgym.types import Json, Scenario
from opsgym.validation import storable
from opsgym_gateway.auth import AnyKey, FullKey
from opsgym_gateway.context import context_of

_MAX_RUNNING = 32

router = APIRouter(prefix="/v1")


class Server(BaseModel):
    models: list[str] = Field(description="The configured models, by the names that an evaluation takes.")
    local: bool = Field(description="Whether the server is in local mode, in which it offers the baseline's moves.")


class BaselineMove(BaseModel):
    action: Json | None = Field(description="Null if the baseline would end the episode.")
    step: int = Field(description="The number that this action would have.")


class Solution(BaseModel):
    solution: Json | None = Field(description="In the environment's own shape. Null if it gives none.")


class RunningEpisode(BaseModel):
    id: str
    env: str
    task: str
    step_count: int
    total_reward: float


class Running(BaseModel):
    items: list[RunningEpisode]


@router.get("/server", tags=["operations"])
async def get_server(request: Request, caller: FullKey) -> Server:
    """The server's configured models, and whether it is in local mode."""
    settings = context_of(request).settings
    return Server(models=[] if caller.visitor else list(settings.models), local=settings.redis_url is None)


@router.get("/episodes/{id}/baseline", tags=["episodes"])
async def get_baseline_move(id: str, request: Request, caller: FullKey) -> BaselineMove:
    """In local mode, what the `baseline` policy would do next. Nothing is played."""
    context = context_of(request)
    if context.settings.redis_url is not None:
        raise Forbidden("local_only", "Only a server in local mode gives the baseline's moves.")
    record = await context.reader.get(caller, id)
    if record.done:
        raise already_over(record)
    if record.evaluation:
        raise Forbidden("trial_episode", "The baseline's move is not given for a trial. Fork the episode first.")
    env = env_for(record)
    policy = env.policies.get("baseline")
    if policy is None or isinstance(policy, Privileged):
        raise Conflict("no_baseline", f"{env.name} has no baseline that plays from the observation alone.")
    assert record.seed is not None
    agent = PolicyAgent(env, policy, Scenario(env.name, env.task, record.split, record.seed, record.scenario_key))
    move = await asyncio.to_thread(agent.move, record.first_observation, record.steps)
    return BaselineMove(action=move.action if move else None, step=record.step_count + 1)


@router.get("/episodes/{id}/solution", tags=["episodes"])
async def get_solution(id: str, request: Request, caller: AnyKey) -> Solution:
    """What the best play of a finished episode would have been, such as the cheapest plan. It may take seconds."""
    context = context_of(request)
    record = await context.reader.get(caller, id)
    if caller.play_only and record.player != caller.player:
        raise Forbidden("play_only", "This key gets the solution only of an episode that it started.")
    if not record.done:
        raise Conflict("episode_live", "The solution is given only once the episode has ended.")
    return Solution(solution=await context.compute.solution(record))


@router.get("/evaluations/{id}/running", tags=["evaluations"])
async def list_running_episodes(id: str, request: Request, caller: FullKey) -> Running:
    """Up to 32 of the evaluation's episodes that are being played now. Each can be read by its id."""
    context = context_of(request)
    evaluation, _ = await asyncio.to_thread(context.reports.plan, caller.project, storable(id))
    ids = await asyncio.to_thread(context.reports.running, evaluation.id, _MAX_RUNNING)
    found = await asyncio.gather(*(context.reader.snapshot(caller, each) for each in ids))
    return Running(items=[RunningEpisode(**dict(each.metadata), **dict(each.progress)) for each in found if each])
