"""E2E_IMAGE and E2E_NATS_IMAGE name the images, which the cluster must have or be able to pull."""

from contextlib import suppress
from pathlib import Path

import pytest

from tests.e2e.kube import CommandFailed, Namespace
from tests.e2e.release import OPERATOR, Release


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.timeout(400))


@pytest.fixture(scope="session")
def shared():
    """Holds the plain release for as long as tests go on using it."""
    releases = []
    yield releases
    for release in releases:
        release.remove()


@pytest.fixture
def release(shared):
    """A plain `helm install`, which serves all namespaces."""
    if not shared:
        shared.append(Release())
        shared[0].install()
    yield shared[0]
    show(shared[0])


@pytest.fixture
def own_release(shared):
    """Not yet installed, and with no other operator in the cluster."""
    while shared:
        shared.pop().remove()
    release = Release()
    yield release
    show(release)
    release.remove()


@pytest.fixture
def namespace():
    kube = Namespace()
    yield kube
    with suppress(CommandFailed):
        print(kube.describe())
        print(kube("logs", "-l", "app.kubernetes.io/managed-by=agentmesh", "--all-containers", "--prefix", "--tail=15"))
    kube.delete()


@pytest.fixture
def kube(release, namespace):
    return namespace


def show(release):
    """pytest prints this for a test that failed."""
    with suppress(CommandFailed):
        print(release.kube("get", "pods"), release.kube("logs", OPERATOR, "--tail=15"))
