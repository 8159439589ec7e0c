"""The support desk's agents. Plain rules stand where a model might, so that the demo needs no key."""

MONEY_WORDS = ("invoice", "charge", "refund", "payment")
ALARM_WORDS = ("down", "outage", "urgent", "twice")


def triage(ticket, context):
    text = ticket["text"].lower()
    return {
        "text": ticket["text"],
        "category": "billing" if any(word in text for word in MONEY_WORDS) else "technical",
        "urgency": 9 if any(word in text for word in ALARM_WORDS) else 3,
    }


def billing(ticket, context):
    if "refund" in ticket["text"].lower():
        return {"answer": "Your refund is on its way."}
    return {"answer": "Your invoices are under Settings, Billing."}


def technical(ticket, context):
    if "password" in ticket["text"].lower():
        return {"answer": "We have sent you a link to reset your password."}
    return {"answer": "An engineer is looking into it."}


def on_call(ticket, context):
    return {"promise": "You will hear from us within 15 minutes."}


def reply(joined, context):
    parts = joined["upstream_yields"].values()
    answers = [part["answer"] for part in parts if "answer" in part]
    promises = [part["promise"] for part in parts if "promise" in part]
    return {"message": " ".join(answers + promises)}
