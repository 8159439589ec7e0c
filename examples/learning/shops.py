from itertools import cycle

_shaky_prices = cycle([17.5, "ask us", "ask us", "ask us"])


def buyer(input_data, context):
    return {"item": input_data["item"]}


def steady(input_data, context):
    return {"price": 19.0}


def shaky(input_data, context):
    return {"price": next(_shaky_prices)}
