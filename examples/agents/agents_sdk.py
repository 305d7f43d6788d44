"""An agent on the OpenAI Agents SDK: opsgym eval logistics --agent agents_sdk.py:run"""

import os

from agents import Agent, FunctionTool, RunConfig, RunHooks, Runner, ToolsToFinalOutputResult

AGENT_VERSION = MODEL = os.environ["OPENAI_MODEL"]


class RecordTurns(RunHooks):
    async def on_llm_end(self, context, agent, response):
        context.context.record(response)


async def play(context, arguments):
    return context.context.call(context.tool_name, arguments)


def stop_at_the_end(context, results):
    return ToolsToFinalOutputResult(is_final_output=context.context.done, final_output="")


async def run(env):
    tools = [
        FunctionTool(tool["name"], tool["description"], tool["parameters"], play, strict_json_schema=False)
        for tool in env.tools("plain")
    ]
    agent = Agent("support", instructions=env.rules(), model=MODEL, tools=tools, tool_use_behavior=stop_at_the_end)
    config = RunConfig(tracing_disabled=True)
    await Runner.run(agent, env.prompt(), context=env, hooks=RecordTurns(), max_turns=1000, run_config=config)
