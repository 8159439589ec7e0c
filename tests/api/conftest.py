import pytest

from tests.api.desk import AGENTS, MESH
from tests.support.mesh import inline
from tests.support.patience import patient_lists


@pytest.fixture(scope="package")
def mesh(tmp_path_factory):
    with inline(MESH, tmp_path_factory.mktemp("api"), AGENTS) as mesh:
        yield mesh


@pytest.fixture
def current_lists():
    with patient_lists():
        yield
