from agentmesh.cli import main

main(prog_name="agentmesh")
