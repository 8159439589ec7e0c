class Cart:
    """One instance for each customer. It is a cache: a cart that must outlive its replica belongs in a database."""

    idle_seconds = 1800

    def __init__(self, key):
        self.customer = key
        self.items = []

    async def __call__(self, input_data, context):
        if context["topic"] == "cart.added":
            self.items.append(input_data["item"])
        elif context["topic"] == "cart.emptied":
            self.items.clear()
        return {"customer": self.customer, "items": self.items}


def record_sale(input_data, context):
    return {"sold": input_data["item"]}
