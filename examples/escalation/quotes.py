YESTERDAY = {"lamp": 19.0, "desk": 120.0}


def price(input_data, context):
    raise ConnectionError("the price service is down")


def quote(input_data, context):
    return {"text": f"That will be {input_data['price']:.2f}."}


def supervisor(input_data, context):
    # The input has the `agent` that failed, the `cause`, the `error`, and that agent's own `input`.
    known = YESTERDAY.get(input_data["input"]["item"])
    return {"action": "proceed", "price": known} if known else {"action": "fail"}
