"""Accounts on a real nats-server that is set up as the chart's."""

import asyncio
import json
import subprocess

import nats
import pytest
from nats.aio.client import RawCredentials
from nats.js.errors import APIError, NotFoundError

from agentmesh_operator.accounts import Accounts, AccountsUnavailable
from agentmesh_operator.config import Nats
from agentmesh_operator.keys import Authority
from tests.operator.builders import CONFIG

AUTHORITY = Authority(b"root")
A, B = ("team", "a"), ("other", "a")


def accounts_at(url, authority=AUTHORITY):
    return Accounts(CONFIG.model_copy(update={"nats": Nats(url=url, quota_bytes=1 << 20)}), authority)


@pytest.fixture
async def url(tmp_path):
    storage = f'resolver {{ type: full, dir: "{tmp_path}/accounts" }}\njetstream {{ store_dir: "{tmp_path}" }}'
    (tmp_path / "nats.conf").write_text(AUTHORITY.server_config() + storage)
    options = ["-c", tmp_path / "nats.conf", "-a", "127.0.0.1", "-p", "-1", "--ports_file_dir", tmp_path]
    with subprocess.Popen(["nats-server", *options], stderr=subprocess.DEVNULL) as server:
        while not (ports := "".join(file.read_text() for file in tmp_path.glob("*.ports"))):
            assert server.poll() is None
            await asyncio.sleep(0.02)
        yield json.loads(ports)["nats"][0]
        server.terminate()


async def connect(url, accounts, mesh):
    await accounts.open(mesh)
    return await nats.connect(url, user_credentials=RawCredentials(accounts.credentials(mesh)))


async def test_a_mesh_sees_nothing_of_another_and_keeps_to_its_quota(url):
    accounts = accounts_at(url)
    async with await connect(url, accounts, A) as a, await connect(url, accounts, B) as b:
        everything = await b.subscribe(">")
        await b.flush()
        await a.jetstream().add_stream(name="runs", subjects=["run"])
        await a.jetstream().publish("run", b"x" * 600_000)
        with pytest.raises(APIError, match="resource limits exceeded"):
            for _ in range(3):
                await a.jetstream().publish("run", b"x" * 600_000)
        await b.publish("marker")
        assert (await everything.next_msg(30)).subject == "marker"
        with pytest.raises(NotFoundError):
            await b.jetstream().stream_info("runs")


async def test_a_retired_mesh_finds_its_data_again(url):
    accounts = accounts_at(url)
    assert not await accounts.is_active(A)
    async with await connect(url, accounts, A) as a:
        await a.jetstream().add_stream(name="runs", subjects=["run"])
        await a.jetstream().publish("run", b"kept")
    assert await accounts.active() == [A]
    await accounts.mark_retired(A)
    assert await accounts.active() == []
    async with await connect(url, accounts_at(url), A) as again:
        assert (await again.jetstream().get_last_msg("runs", "run")).data == b"kept"
    assert await accounts.is_active(A)


async def test_other_keys_are_refused(url):
    with pytest.raises(AccountsUnavailable, match="Authorization Violation"):
        await accounts_at(url, Authority(b"other")).open(A)
