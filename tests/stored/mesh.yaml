# The archives beside this file were written by this mesh: leave it as it is. 3650 days is the longest duration.
name: stored
entry: intake
retention: 3650d
manager:
  routing: {mode: learning}
agents:
  intake:
    handler: stored_agents:echo
    can_call:
      - {agent: signer, condition: signed}
      - {agent: close, condition: signed}
      - {agent: archive}
  signer:
    agent_type: human
    timeout: 3650d
    yields: {approved: boolean}
    can_call: [{agent: close, condition: approved}]
  close: {handler: "stored_agents:joined", wait_for: intake AND signer, wait_for_timeout: 3650d}
  archive: {handler: "stored_agents:echo", queue_timeout: 3650d, yields: {note: string}}
