from graph import graph


async def trim(input_data, context):
    """All that it takes: the step's input is the graph's first state, and its last state is the output."""
    return await graph.ainvoke(input_data, {"configurable": {"thread_id": context["session_id"]}})


def publish(input_data, context):
    return {"published": input_data["text"]}
