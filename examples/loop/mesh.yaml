# A headline goes round until two checks both pass. The join fires once a lap, with that lap's own results.
#
#   agentmesh run examples/loop/mesh.yaml --input '{"headline": "Our really very amazing new lamp is here"}'
name: loop
entry: writer
max_steps: 40
agents:
  writer:
    handler: headlines:writer
    yields: {headline: string}
    can_call: [{agent: length_check}, {agent: tone_check}]
  length_check: {handler: "headlines:length_check", can_call: [{agent: editor}]}
  tone_check: {handler: "headlines:tone_check", can_call: [{agent: editor}]}
  editor:
    handler: headlines:editor
    wait_for: length_check AND tone_check
    yields: {headline: string, cut: string}
    can_call: [{agent: writer, condition: "cut != ''"}]
