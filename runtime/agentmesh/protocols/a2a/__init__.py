"""A2A both ways: `server` makes a mesh an agent, and `remote` makes an agent a member of a mesh."""
