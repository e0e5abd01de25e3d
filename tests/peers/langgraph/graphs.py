"""Graphs with every shape of interrupt. Each effect is a line in a file named after its thread."""

import json
import operator
import os
from pathlib import Path
from typing import Annotated, TypedDict

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.config import get_config
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from langgraph_sdk import Auth

auth = Auth()


@auth.authenticate
async def authenticate(headers: dict[bytes, bytes]):
    if b"x-api-key" not in headers:
        raise Auth.exceptions.HTTPException(status_code=401, detail="no key")
    return "owner-" + headers[b"x-api-key"].decode()[-6:]


@auth.on.threads
async def own_threads_only(ctx, value):
    """Keeps the tests that share the server out of each other's queues."""
    owner = {"owner": ctx.user.identity}
    value.setdefault("metadata", {}).update(owner)
    return owner


def act(**effect):
    settings = get_config()["configurable"]
    if "region" in settings:
        effect["region"] = settings["region"]
    with Path(os.environ["EFFECTS"], str(settings["thread_id"])).open("a") as log:
        log.write(json.dumps(effect) + "\n")
    return "done"


@tool
def scale(service: str, replicas: int) -> str:
    """Scale a service."""
    return act(scale=service, replicas=replicas)


@tool
def run_sql(query: str, password: str = "") -> str:
    """Run a statement."""
    return act(sql=query, password=password)


@tool
def drop_table(table: str) -> str:
    """Drop a table."""
    return act(drop=table)


class Scripted(BaseChatModel):
    """Makes the tool calls that the user's message lists, then stops."""

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, *_, **__):
        calls = json.loads(messages[-1].content) if messages[-1].type == "human" else []
        calls = [{"name": name, "args": args, "id": f"call-{len(messages)}-{n}"} for n, (name, args) in enumerate(calls)]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=calls))])


def agent(mode):
    gated = {"scale": True, "run_sql": True, "drop_table": {"allowed_decisions": ["approve", "reject"]}}
    review = HumanInTheLoopMiddleware(gated, interrupt_mode=mode)
    return create_agent(Scripted(), [scale, run_sql, drop_table], middleware=[review])


class State(TypedDict):
    log: Annotated[list, operator.add]


class Context(TypedDict, total=False):
    tenant: str


def asks(*questions, then_fail=False):
    def node(_):
        for question in questions:
            answer = interrupt(question)
        act(question=question, answer=answer)
        if then_fail:
            raise RuntimeError("the disk is full")
        return {"log": [answer]}

    return node


def graph(*nodes, side_by_side=False, **options):
    builder, previous = StateGraph(State, context_schema=Context), START
    for number, node in enumerate(nodes):
        builder.add_node(f"step{number}", node)
        builder.add_edge(previous, f"step{number}")
        previous = START if side_by_side else f"step{number}"
    return builder.compile(**options)


EMAIL = {
    "action_request": {"action": "send_email", "args": {"to": "ops@example.com", "copies": 1}},
    "config": {"allow_accept": True, "allow_edit": True, "allow_respond": True, "allow_ignore": False},
    "description": "Send this?",
}

batched = agent("batched")
per_call = agent("per_call")
inbox = graph(asks([EMAIL]))
plain = graph(asks("Restart api?"))
parallel = graph(asks("a?"), asks("b?"), asks("c?"), side_by_side=True)
nested = graph(graph(asks("inner?")))
two_nodes = graph(asks("first?"), asks("second?"))
asks_twice = graph(asks("first?", "second?"))
fails = graph(asks("go?", then_fail=True))
paused = graph(asks("never asked"), interrupt_before=["step0"])
