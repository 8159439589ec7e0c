from contextlib import ExitStack

import pytest

from tests.support.crashing import crashing
from tests.support.mesh import running
from tests.support.steering import Service


@pytest.fixture(scope="module")
def service():
    with Service() as service:
        yield service


@pytest.fixture(scope="module")
def crashable(service, tmp_path_factory):
    """Starts a mesh whose `URL` is the service, and whose processes can be made to crash."""
    with ExitStack() as stack:

        def start(spec):
            folder = tmp_path_factory.mktemp("crashes")
            crashes = stack.enter_context(crashing(folder))
            mesh = stack.enter_context(running(spec.replace("URL", service.url), folder))
            mesh.crashes = crashes
            return mesh

        yield start
