MAX_WORDS = 6
HYPE = {"really", "very", "amazing"}


def writer(input_data, context):
    return {"headline": " ".join(word for word in input_data["headline"].split() if word != input_data.get("cut"))}


def length_check(input_data, context):
    return {"headline": input_data["headline"], "objections": input_data["headline"].split()[MAX_WORDS:]}


def tone_check(input_data, context):
    return {"objections": [word for word in input_data["headline"].split() if word in HYPE]}


def editor(input_data, context):
    checks = input_data["upstream_yields"]
    objections = checks["tone_check"]["objections"] + checks["length_check"]["objections"]
    return {"headline": checks["length_check"]["headline"], "cut": objections[0] if objections else ""}
