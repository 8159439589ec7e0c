"""The process beside each agent: it takes steps from the bus, calls the agent, and moves the run on."""
