# A support desk with a branch and a join. `make demo` runs it.
name: support
agents:
  triage:
    description: Sorts a ticket and judges how urgent it is.
    handler: desk:triage
    yields: {text: string, category: string, urgency: integer}
    can_call:
      - {agent: billing, condition: "category == 'billing'", call_immediately: true}
      - {agent: technical, condition: "category != 'billing'", call_immediately: true}
      - {agent: on_call, condition: "urgency >= 7", call_immediately: true}

  billing:
    handler: desk:billing
    yields: {answer: string}
    can_call: [{agent: reply, call_immediately: true}]

  technical:
    handler: desk:technical
    yields: {answer: string}
    can_call: [{agent: reply, call_immediately: true}]

  on_call:
    handler: desk:on_call
    yields: {promise: string}
    can_call: [{agent: reply, call_immediately: true}]

  # It waits for on_call only if triage sent the ticket there.
  reply:
    handler: desk:reply
    wait_for: (billing OR technical) AND on_call?
    yields: {message: string}
