"""An agent on LangGraph: opsgym eval logistics --agent langgraph_agent.py:run"""

import os

from langchain_core.messages import ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.graph import END, START, MessagesState, StateGraph

AGENT_VERSION = MODEL = os.environ["OPENAI_MODEL"]
model = ChatOpenAI(model=MODEL)


def run(env):
    def think(state):
        message = model.bind_tools(env.tools()).invoke(state["messages"])
        env.record(message)
        return {"messages": [message]}

    def act(state):
        calls = state["messages"][-1].tool_calls
        return {"messages": [ToolMessage(env.call(call), tool_call_id=call["id"]) for call in calls]}

    graph = StateGraph(MessagesState).add_node(think).add_node(act).add_edge(START, "think")
    graph.add_conditional_edges("think", lambda state: "act" if state["messages"][-1].tool_calls else END)
    graph.add_conditional_edges("act", lambda state: END if env.done else "think")
    graph.compile().invoke({"messages": [("system", env.rules()), ("user", env.prompt())]}, {"recursion_limit": 2000})
