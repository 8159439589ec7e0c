"""What the commands share. Only `options` is imported before a command runs, which keeps `--help` quick."""
