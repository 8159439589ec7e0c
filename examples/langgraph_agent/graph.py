"""A LangGraph graph that knows nothing of agentmesh: it trims a draft until it fits."""

from typing import TypedDict

from langgraph.graph import END, START, StateGraph


class Draft(TypedDict, total=False):
    text: str
    max_words: int
    cuts: int
    fits: bool


def measure(draft: Draft) -> Draft:
    return {"fits": len(draft["text"].split()) <= draft["max_words"], "cuts": draft.get("cuts", 0)}


def cut(draft: Draft) -> Draft:
    return {"text": draft["text"].rpartition(". ")[0] + ".", "cuts": draft["cuts"] + 1}


def after_measuring(draft: Draft) -> str:
    return "cut" if not draft["fits"] and ". " in draft["text"] else END


builder = StateGraph(Draft)
builder.add_node(measure)
builder.add_node(cut)
builder.add_edge(START, "measure")
builder.add_conditional_edges("measure", after_measuring)
builder.add_edge("cut", "measure")
graph = builder.compile()
