"""The follower's report of the store's availability."""

import asyncio
import threading

from helpers.processes import wait_until
from wlac.projects.repository import ProjectRepository
from wlac.projects.storage.sqlite_store import SqliteStore
from wlac.server import index_follower


def test_store_that_hangs_is_reported_as_down_until_it_responds(tmp_path, monkeypatch):
    is_responsive = threading.Event()
    monkeypatch.setattr(index_follower, "POLL_TIMEOUT_SECONDS", 0.01)
    monkeypatch.setattr(SqliteStore, "poll_projects", lambda _: is_responsive.wait(120) and {})
    follower = index_follower.IndexFollower(ProjectRepository(tmp_path), print)

    async def run_scenario():
        async with follower.follow_store():
            await asyncio.to_thread(wait_until, lambda: not follower.database_up)
            monkeypatch.setattr(index_follower, "POLL_TIMEOUT_SECONDS", 120)
            is_responsive.set()
            await asyncio.to_thread(wait_until, lambda: follower.database_up)

    asyncio.run(run_scenario())
