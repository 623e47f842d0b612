"""An erased project's text leaves the server's memory."""

import asyncio
import gc
import os
import shutil
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import httpx

from helpers.bundles import create_service
from wlac.completion.model_loader import load_model
from wlac.runtime.bundle import Bundle
from wlac.runtime.options import Device, RuntimeOptions
from wlac.server.app import create_app
from wlac.server.scheduling import scheduler
from wlac.server.service import UNINDEXED_PROJECT_WARNING
from wlac.server.settings import Settings

REVERSED_SECRET = "sinmiehegmrutlebeiwZ"
"""Reversed, so that the test itself holds no reference to the secret."""


def count_strings_with_secret():
    """Count the strings in this process that contain the secret, in any case."""
    gc.collect()
    objects = gc.get_objects()
    secret, string_count = REVERSED_SECRET[::-1].lower(), 0
    while referents := gc.get_referents(*objects):
        strings = [item for item in referents if type(item) is str and len(item) >= len(secret)]
        string_count += sum(secret in item.lower() and item is not secret for item in strings)
        # `get_objects` omits tuples that hold only atomic values.
        objects = [item for item in referents if type(item) is tuple and not gc.is_tracked(item)]
    return string_count


@asynccontextmanager
async def start_service(model, data_directory):
    service = create_service(Settings(data_dir=data_directory), model)
    transport = httpx.ASGITransport(create_app(service))
    async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
        yield service, client
    service.scheduler.close()


async def use_project(client, project, secret):
    """Send the project's text through every route that caches."""
    source, target = f"Open the <b>{secret}</b> door 12.", f"Öffnen Sie die {secret}-Tür."
    segment, fields = {"source": source, "target": target}, {"project": project, "source": source}
    responses = [
        await client.put(f"/projects/{project}/segments/1", json=segment),
        await client.post("/continue", json=fields | {"keep": [secret]}),
        await client.post("/continue", json=fields | {"source": "Say: go!", "keep": [secret]}),
        await client.post("/continue", json=fields | {"source": "Close the door."}),
        await client.post("/align", json=fields | {"target": target}),
        await client.post("/complete", json=fields | {"left": target[:-3], "spans": True}),
        await client.post("/complete", json=fields | {"left": target[:18]}),
        await client.post(
            "/prepare", json={"project": project, "sources": [f"{secret} {n}" for n in range(50)]}
        ),
    ]
    assert all(response.is_success for response in responses)


async def assert_secret_is_evicted(service):
    await asyncio.sleep(2 * scheduler.IDLE_DELAY_SECONDS)
    await service.scheduler.run_on_inference_thread(list)
    assert count_strings_with_secret() == 0


def check_erasure(bundle_directory, data_directory):
    model = load_model(Bundle(bundle_directory), RuntimeOptions(Device.CPU, thread_count=1))
    scheduler.IDLE_PROBABILITY_PER_UTILIZATION = 0
    other_request = {"project": "kept", "source": "Close the valve.", "left": "Sch"}

    async def run_scenario():
        async with start_service(model, data_directory) as (service, client):
            await client.put("/projects/kept/segments/1", json={"source": "a", "target": "b"})
            await client.post("/complete", json=other_request)
            await use_project(client, "erased", REVERSED_SECRET[::-1])
            assert count_strings_with_secret()
            sources = " ".join(f"{REVERSED_SECRET[::-1]} report {n} is late." for n in range(8))
            body = {"project": "erased", "source": sources}
            running_request = asyncio.create_task(client.post("/continue", json=body))
            del sources, body
            while not (service.scheduler.queue.contended or running_request.done()):
                await asyncio.sleep(0.001)

            # As if the running request had borrowed its connection, it goes on reading the index.
            service.project_service.follower.close_removed_indexes = list
            assert (await client.delete("/projects/erased")).status_code == 200
            assert (await running_request).json()["text"]
            del running_request
            await assert_secret_is_evicted(service)
            cached_response = await client.post("/complete", json=other_request)
            assert cached_response.json()["timing_ms"]["recall"] == 0

            shutil.rmtree(data_directory / "indexes")
            response = await client.post(
                "/complete", json=other_request | {"source": REVERSED_SECRET[::-1]}
            )
            assert response.json()["suggestions"]
            assert response.json()["warnings"] == [UNINDEXED_PROJECT_WARNING]
            del response
            assert (await client.post("/continue", json=other_request)).status_code == 503
            assert count_strings_with_secret()
            assert (await client.delete("/projects/kept")).status_code == 200
            await assert_secret_is_evicted(service)

    asyncio.run(run_scenario())


def test_erased_text_leaves_every_cache(bundle, tmp_path):
    """Runs in a new process: the scan would also find the interned literals of other tests."""
    command = [sys.executable, "-P", __file__, bundle.directory, tmp_path]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}  # for `helpers`
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert result.returncode == 0, result.stderr


if __name__ == "__main__":
    check_erasure(*map(Path, sys.argv[1:]))
