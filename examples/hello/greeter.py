def greet(input_data, context):
    return {"greeting": f"Hello, {input_data.get('name', 'world')}!"}
