apiVersion: v1
kind: ConfigMap
metadata:
  name: support-desk.code
  labels:
    agentmesh.dev/mesh: support
  annotations:
    agentmesh.dev/change: "5d467c25e92c/7"
data:
  desk.py: |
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
---
apiVersion: agentmesh.dev/v1alpha1
kind: AgentMesh
metadata:
  name: support
  labels:
    agentmesh.dev/mesh: support
  annotations:
    agentmesh.dev/change: "5d467c25e92c/7"
spec: {}
---
apiVersion: agentmesh.dev/v1alpha1
kind: Agent
metadata:
  name: support-triage
  labels:
    agentmesh.dev/mesh: support
  annotations:
    agentmesh.dev/change: "5d467c25e92c/7"
spec:
  mesh: support
  name: triage
  description: Sorts a ticket and judges how urgent it is.
  handler: desk:triage
  yields:
    text: string
    category: string
    urgency: integer
  canCall:
  - agent: billing
    condition: category == 'billing'
    callImmediately: true
  - agent: technical
    condition: category != 'billing'
    callImmediately: true
  - agent: on_call
    condition: urgency >= 7
    callImmediately: true
  handlerConfigMap: support-desk.code
---
apiVersion: agentmesh.dev/v1alpha1
kind: Agent
metadata:
  name: support-billing
  labels:
    agentmesh.dev/mesh: support
  annotations:
    agentmesh.dev/change: "5d467c25e92c/7"
spec:
  mesh: support
  name: billing
  handler: desk:billing
  yields:
    answer: string
  canCall:
  - agent: reply
    callImmediately: true
  handlerConfigMap: support-desk.code
---
apiVersion: agentmesh.dev/v1alpha1
kind: Agent
metadata:
  name: support-technical
  labels:
    agentmesh.dev/mesh: support
  annotations:
    agentmesh.dev/change: "5d467c25e92c/7"
spec:
  mesh: support
  name: technical
  handler: desk:technical
  yields:
    answer: string
  canCall:
  - agent: reply
    callImmediately: true
  handlerConfigMap: support-desk.code
---
apiVersion: agentmesh.dev/v1alpha1
kind: Agent
metadata:
  name: support-on-call-eb6f4e
  labels:
    agentmesh.dev/mesh: support
  annotations:
    agentmesh.dev/change: "5d467c25e92c/7"
spec:
  mesh: support
  name: on_call
  handler: desk:on_call
  yields:
    promise: string
  canCall:
  - agent: reply
    callImmediately: true
  handlerConfigMap: support-desk.code
---
apiVersion: agentmesh.dev/v1alpha1
kind: Agent
metadata:
  name: support-reply
  labels:
    agentmesh.dev/mesh: support
  annotations:
    agentmesh.dev/change: "5d467c25e92c/7"
spec:
  mesh: support
  name: reply
  handler: desk:reply
  yields:
    message: string
  waitFor: (billing OR technical) AND on_call?
  handlerConfigMap: support-desk.code
