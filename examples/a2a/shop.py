def offer(input_data, context):
    euros, cents = divmod(input_data["cents"], 100)
    return {"text": f"Shipping costs {euros}.{cents:02d} euros."}
