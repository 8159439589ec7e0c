"""Models as agents, narrators and routers. Importing this package loads nothing: each module brings its own library."""
