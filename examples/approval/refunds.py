HANDLING_FEE = 5


def prepare(input_data, context):
    return {"order": input_data["order"], "refund": input_data["amount"] - HANDLING_FEE}


def pay(input_data, context):
    # The input is the person's answer. What they were shown is in the context.
    reviewed = context["reviewed"]
    return {"order": reviewed["order"], "paid": reviewed["refund"]}
