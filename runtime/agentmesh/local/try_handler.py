"""`python -m agentmesh.local.try_handler module:name` fails as that handler's process would at its start."""

import os
import sys
from pathlib import Path

from agentmesh.sdk.errors import BadHandler
from agentmesh.sdk.handlers import as_handler, find_handler

sys.path.insert(0, str(Path.cwd()))
try:
    as_handler(find_handler(sys.argv[1]))
except BadHandler as error:
    sys.exit(str(error))
os._exit(0)  # The module may have started threads.
