"""LangGraph, checkpointing each step to PostgreSQL before the next. Nodes run in the caller's process."""

import itertools
import operator
from typing import Annotated, TypedDict

from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import END, START, StateGraph
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool

from benchmarks.peers import host
from benchmarks.workloads import BRANCHES, CHAIN, JOIN, SOURCE, merge, work


class State(TypedDict):
    message: dict


class DiamondState(State):
    parts: Annotated[list, operator.add]


def node(name, *, is_branch=False):
    async def agent(state):
        output = work(name, state["message"])
        return {"parts": [output]} if is_branch else {"message": output}

    return agent


async def join(state):
    return {"message": work(JOIN, merge(state["parts"]))}


async def is_ok(state):
    """Async, since a plain function would be sent to a thread."""
    return state["message"]["ok"]


def chain(names):
    graph = StateGraph(State).add_edge(START, names[0])
    for name in names:
        graph.add_node(name, node(name))
    for name, after in itertools.pairwise(names):
        graph.add_conditional_edges(name, is_ok, {True: after, False: END})
    return graph.add_edge(names[-1], END)


def diamond():
    graph = StateGraph(DiamondState).add_node(SOURCE, node(SOURCE)).add_node(JOIN, join)
    for name in BRANCHES:
        graph.add_node(name, node(name, is_branch=True)).add_edge(SOURCE, name)
    return graph.add_edge(START, SOURCE).add_edge(BRANCHES, JOIN).add_edge(JOIN, END)


async def caller(options):
    connection = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    pool = AsyncConnectionPool(
        host.start_postgres(options.sync), min_size=20, max_size=20, open=False, kwargs=connection
    )
    await pool.open(wait=True)
    saver = AsyncPostgresSaver(pool)
    await saver.setup()
    builders = {"rpc": chain(CHAIN[:1]), "chain5": chain(CHAIN), "diamond": diamond()}
    graphs = {name: builder.compile(checkpointer=saver) for name, builder in builders.items()}

    async def run(workload, message):
        config = {"configurable": {"thread_id": str(message["id"])}}
        return (await graphs[workload].ainvoke({"message": message}, config, durability="sync"))["message"]

    await host.take_turns(run, options)


if __name__ == "__main__":
    host.main(caller)
