from agentmesh_operator.main import main

main()
