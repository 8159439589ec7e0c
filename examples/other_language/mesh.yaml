# Two agents in Perl, with no SDK and core modules only.
#
#   agentmesh run examples/other_language/mesh.yaml --input '{"text": "the cat saw the dog"}'
name: other-language
agents:
  counter:
    command: [perl, agent.pl]
    yields: {words: integer, commonest: string}
    can_call:
      - {agent: reporter, condition: words > 0, call_immediately: true}
  reporter:
    command: [perl, agent.pl]
    yields: {report: string}
