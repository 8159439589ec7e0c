def echo(input_data, context):
    return input_data


def joined(input_data, context):
    return {"joined": input_data["upstream_yields"]}
