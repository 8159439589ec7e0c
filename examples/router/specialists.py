def billing(input_data, context):
    return {"message": "The second charge has been refunded."}


def tech(input_data, context):
    return {"message": "A link to reset the password is on its way."}
