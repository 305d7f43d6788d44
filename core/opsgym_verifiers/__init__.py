"""Any environment as a verifiers taskset: `vf-eval opsgym-verifiers --env.taskset.env NAME`.

verifiers finds a plugin only as a top-level module, and takes its classes from `__all__`.
"""

import time
from collections.abc import Iterator

import aiohttp
import verifiers.v1 as vf
from verifiers.v1.runtimes import ProgramResult

from opsgym import registry
from opsgym.adapters.rollout import Rollout, Scenarios
from opsgym.providers import chat
from opsgym.providers.endpoint import Answer, read_reply
from opsgym.providers.errors import ErrorReply
from opsgym.settings import ModelEndpoint
from opsgym.types import Json

__all__ = ["OpsgymEnv", "OpsgymHarness", "OpsgymTaskset"]

_GRADE = "opsgym_grade"  # its key in a trace's info


class OpsgymData(vf.TaskData):
    scenarios: Scenarios
    task: str
    seed: int


class OpsgymTask(vf.Task[OpsgymData]):
    @vf.reward
    async def grade(self, trace: vf.Trace) -> float:
        return float(trace.info[_GRADE]["score"])

    @vf.metric
    async def success(self, trace: vf.Trace) -> float:
        return float(trace.info[_GRADE]["success"])


class OpsgymConfig(vf.TasksetConfig, Scenarios):
    env: str = "logistics"


class OpsgymTaskset(vf.Taskset[OpsgymTask, OpsgymConfig]):
    def load(self) -> Iterator[OpsgymTask]:
        scenarios = Scenarios(**self.config.model_dump(include=set(Scenarios.model_fields)))
        for task, seed in scenarios.each():
            prompt = registry.find(scenarios.env).tasks[task].description
            data = OpsgymData(name=f"{task}/{seed}", prompt=prompt, scenarios=scenarios, task=task, seed=seed)
            yield OpsgymTask(data, self.config.task)


class OpsgymHarness(vf.Harness[vf.HarnessConfig]):
    """Plays in verifiers' own process, and sends each request through its interception server."""

    APPENDS_SYSTEM_PROMPT = True
    EXECUTES_CODE = NEEDS_CONTAINER = False

    async def launch(
        self,
        ctx: vf.ModelContext,
        trace: vf.Trace,
        runtime: vf.Runtime,
        endpoint: str,
        secret: str,
        mcp_urls: dict[str, str],
        data: OpsgymData,
    ) -> ProgramResult:
        model = ModelEndpoint(base_url=endpoint, model=ctx.model)

        async def ask(request: Json) -> Answer:
            body, started = {"model": ctx.model, **chat.request_body(model, request)}, time.monotonic()
            async with http.post(model.url(), json=body) as response:
                text = await response.text()
            if response.ok and (answer := read_reply(model, text, time.monotonic() - started)):
                return answer
            reply = ErrorReply(response.status, text)
            raise reply.error(f"The model endpoint answered {response.status}: {text[:1000]}") or reply

        headers = {"Authorization": f"Bearer {secret}"}
        async with aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout()) as http:
            rollout = Rollout(data.scenarios, data.task, data.seed, ctx.model, data.system_prompt)
            await rollout.play(ask, lambda grade: trace.info.update({_GRADE: grade}))
        return ProgramResult(exit_code=0, stdout="", stderr="")


class LocalAgentConfig(vf.AgentConfig):
    runtime: vf.RuntimeConfig = vf.SubprocessConfig()  # the default rents a sandbox, and no code runs here


class OpsgymEnvConfig(vf.EnvConfig):
    agent: LocalAgentConfig = LocalAgentConfig()


class OpsgymEnv(vf.Env[OpsgymEnvConfig]):
    async def run(self, task: OpsgymTask, agents: vf.Agents) -> None:
        await agents.agent.run(task)
