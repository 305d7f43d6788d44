"""Plays the benchmark's episodes with Inspect, in its own virtual environment: URL EPISODES CONCURRENCY"""

import sys

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageSystem, ChatMessageTool, ChatMessageUser, get_model
from inspect_ai.scorer import Score, mean, scorer
from inspect_ai.solver import solver
from inspect_ai.tool import ToolInfo

from benchmarks.harnesses.rules import Chat


@solver
def play():
    async def solve(state, generate):
        chat = Chat(state.sample_id)
        tools = [ToolInfo(**each) for each in chat.env.tools()]
        state.messages = [ChatMessageSystem(content=chat.env.rules()), ChatMessageUser(content=chat.opening)]
        while not chat.episode.progress.done:
            state.output = await get_model().generate(state.messages, tools)
            [call] = state.output.message.tool_calls
            result = ChatMessageTool(content=chat.play(call.function, call.arguments), tool_call_id=call.id)
            state.messages += [state.output.message, result]
        state.metadata["score"] = chat.episode.progress.grade["score"]
        return state

    return solve


@scorer(metrics=[mean()])
def grade():
    async def score(state, target):
        return Score(value=state.metadata["score"])

    return score


url, episodes, concurrency = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
task = Task([Sample("Play.", id=seed + 1) for seed in range(episodes)], solver=play(), scorer=grade())
[log] = eval(task, "openai-api/bench/scripted", model_base_url=url, max_connections=concurrency, display="none")
sys.exit(log.status != "success")
