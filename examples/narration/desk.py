def triage(input_data, context):
    ticket = input_data["ticket"]
    return {"ticket": ticket, "about_money": "charge" in ticket.lower()}


def billing(input_data, context):
    return {"refunded": True}


def retention(input_data, context):
    return {"offer": "three months at half price"}
