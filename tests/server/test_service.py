"""Queuing, error handling and idle tasks, with an inference thread that the test can block."""

import asyncio
import dataclasses
import os
import threading
from contextlib import asynccontextmanager
from pathlib import Path

import httpx
import pytest
from starlette.requests import ClientDisconnect

from helpers.bundles import create_service
from wlac.server.app import create_app
from wlac.server.http.middleware import RequestMiddleware
from wlac.server.scheduling import scheduler
from wlac.server.scheduling.idle_tasks import IdleTask
from wlac.server.scheduling.queued_request import Sender
from wlac.server.settings import Settings

REQUEST = {"source": "Open the settings.", "left": "Öffnen Sie d"}


@pytest.fixture(autouse=True)
def unlimited_idle_utilization(monkeypatch):
    monkeypatch.setattr(scheduler, "IDLE_PROBABILITY_PER_UTILIZATION", 0)


@asynccontextmanager
async def start_blocked_service(*models, idle_work=False):
    """Yield `(client, start_request, unblock)`. The inference thread blocks until `unblock()`."""
    data_directory = Path(os.environ["WLAC_DATA_DIR"])
    service = create_service(Settings(idle_work=idle_work, data_dir=data_directory), *models)
    release_event = threading.Event()
    blocking_call = service.scheduler.run_on_inference_thread(lambda: release_event.wait(30))
    blocking_task = asyncio.create_task(blocking_call)
    transport = httpx.ASGITransport(create_app(service))
    async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:

        async def start_request(**fields):
            """Start a request, and return its task once it is queued or finished."""
            task = asyncio.create_task(client.post("/complete", json=REQUEST | fields))
            for _ in range(100):
                await asyncio.sleep(0)
            return task

        client.service = service
        yield client, start_request, release_event.set
    release_event.set()
    assert await blocking_task
    service.scheduler.close()


def test_health_checks_respond_during_inference(int8_model):
    async def run_scenario():
        async with start_blocked_service(int8_model) as (client, start_request, unblock):
            pending_request = await start_request()
            for route in ("/healthz", "/readyz", "/metrics", "/models"):
                assert (await client.get(route)).status_code == 200
            assert not pending_request.done()
            unblock()
            assert (await pending_request).json()["suggestions"][0]["text"] == "die"

    asyncio.run(run_scenario())


def test_service_is_healthy_but_not_ready_while_loading():
    async def run_scenario():
        async with start_blocked_service() as (client, start_request, _):
            assert (await client.get("/healthz")).status_code == 200
            assert (await client.get("/readyz")).status_code == 503
            assert (await (await start_request())).json()["error"]["code"] == "not_ready"

    asyncio.run(run_scenario())


def test_superseded_and_excess_requests_are_rejected(int8_model):
    async def run_scenario():
        async with start_blocked_service(int8_model) as (client, start_request, unblock):
            policy = client.service.scheduler.queue.policy
            policy.config = dataclasses.replace(policy.config, max_queued_keystrokes=3)
            senders = [("a", 1), ("b", 1), ("a", 3), ("a", 2), (None, 0), ("c", 1)]
            tasks = [await start_request(client=client_id, seq=seq) for client_id, seq in senders]
            unblock()
            return await asyncio.gather(*tasks)

    responses = asyncio.run(run_scenario())
    assert [response.status_code for response in responses] == [409, 429, 200, 409, 200, 200]
    assert responses[1].headers["Retry-After"] == "1"


def test_internal_error_omits_user_text_and_next_request_succeeds(int8_model, monkeypatch, caplog):
    def raise_after_one_step(query):
        yield []
        raise KeyError(query.source)

    async def run_scenario():
        async with start_blocked_service(int8_model) as (_, start_request, unblock):
            unblock()
            with monkeypatch.context() as patch:
                patch.setattr(int8_model.completer, "generate_completion", raise_after_one_step)
                failed_response = await (await start_request())
            return failed_response, await (await start_request())

    failed_response, next_response = asyncio.run(run_scenario())
    assert (failed_response.status_code, next_response.status_code) == (500, 200)
    assert "KeyError" in caplog.text
    assert REQUEST["source"] not in caplog.text + failed_response.text


def test_queued_request_is_canceled_on_client_disconnect():
    async def run_scenario():
        async with start_blocked_service() as (client, _, unblock):
            disconnected = asyncio.Event()
            run_request = client.service.scheduler.run_request
            earlier_task = asyncio.create_task(run_request(lambda: (step for step in ()), Sender()))
            canceled_request = run_request(pytest.fail, Sender(), disconnected.wait)
            canceled_task = asyncio.create_task(canceled_request)
            disconnected.set()
            await asyncio.sleep(0.01)
            unblock()
            with pytest.raises(ClientDisconnect):
                await canceled_task
            await earlier_task

    asyncio.run(run_scenario())


def test_running_keystroke_is_canceled_on_client_disconnect():
    async def run_scenario():
        service = create_service(Settings())
        disconnected = asyncio.Event()
        disconnected.set()
        with pytest.raises(ClientDisconnect):
            await service.scheduler.run_request(
                lambda: ([] for _ in range(10**8)), Sender(), disconnected.wait
            )
        service.scheduler.close()

    asyncio.run(run_scenario())


async def wait_for_idle_tasks(service):
    """Wait until the idle tasks scheduled so far have finished."""
    done = threading.Event()

    def signal_done():
        yield []
        done.set()

    await asyncio.sleep(2 * scheduler.IDLE_DELAY_SECONDS)
    service.scheduler.schedule_idle_tasks(IdleTask("last", signal_done, 1.0, urgency=0))
    assert await asyncio.to_thread(done.wait, 30)


@pytest.mark.parametrize(
    ("first_fields", "second_fields"),
    [
        ({"left": "Öffnen Sie d"}, {"left": "Öffnen Sie die "}),
        ({"left": "Öffnen Sie die "}, {"left": "Öffnen Sie die E", "limit": 2}),
        ({"left": "Öffnen Sie", "typed": "d"}, {"left": "Öffnen Sie die", "typed": ""}),
        ({"left": "Öffnen S", "right": "."}, {"left": "Öffnen Sie ", "right": "."}),
    ],
)
def test_precomputed_next_keystroke_matches_uncached_response(
    fp32_model, first_fields, second_fields
):
    async def run_scenario(idle_work):
        blocked_service = start_blocked_service(fp32_model, idle_work=idle_work)
        async with blocked_service as (client, start_request, unblock):
            unblock()
            await (await start_request(**first_fields))
            await wait_for_idle_tasks(client.service)
            return (await (await start_request(**second_fields))).json()

    precomputed = asyncio.run(run_scenario(idle_work=True))
    uncached = asyncio.run(run_scenario(idle_work=False))
    assert precomputed["timing_ms"]["recall"] == 0 < uncached["timing_ms"]["recall"]
    assert precomputed["suggestions"] == uncached["suggestions"] != []


def test_utilization_defers_improbable_idle_tasks(int8_model, monkeypatch):
    monkeypatch.setattr(scheduler, "IDLE_PROBABILITY_PER_UTILIZATION", 0.5)
    done = threading.Event()

    def signal_done():
        done.set()
        yield []

    async def run_scenario():
        async with start_blocked_service(int8_model) as (client, start_request, unblock):
            unblock()
            await (await start_request())
            client.service.scheduler.schedule_idle_tasks(IdleTask("a", signal_done, 1e-300))
            await wait_for_idle_tasks(client.service)
            assert not done.is_set()
            monkeypatch.setattr(scheduler, "IDLE_PROBABILITY_PER_UTILIZATION", 0)
            assert await asyncio.to_thread(done.wait, 30)

    asyncio.run(run_scenario())


def test_prepare_caches_first_keystroke_of_segment(int8_model):
    async def run_scenario():
        async with start_blocked_service(int8_model) as (client, start_request, unblock):
            unblock()
            for body, expected_status in (
                ({"sources": ["", REQUEST["source"]]}, 202),
                ({"sources": ["a"] * 51}, 422),
                ({"sources": "a"}, 422),
                ({"sources": [], "target_lang": "fr"}, 404),
            ):
                assert (await client.post("/prepare", json=body)).status_code == expected_status
            await wait_for_idle_tasks(client.service)
            return (await (await start_request(left=""))).json()

    completion = asyncio.run(run_scenario())
    assert completion["suggestions"] and completion["timing_ms"]["recall"] == 0


def test_idle_task_is_preempted_by_request_and_restarts(int8_model):
    start_semaphore = threading.Semaphore(0)

    def run_forever():
        start_semaphore.release()
        while True:
            yield []

    async def run_scenario():
        async with start_blocked_service(int8_model) as (client, start_request, unblock):
            unblock()
            idle_task = IdleTask("endless", run_forever, 1.0)
            client.service.scheduler.schedule_idle_tasks(idle_task)
            assert await asyncio.to_thread(start_semaphore.acquire, timeout=30)
            assert (await (await start_request())).status_code == 200
            assert await asyncio.to_thread(start_semaphore.acquire, timeout=30)

    asyncio.run(run_scenario())


@pytest.mark.parametrize(
    ("path", "expected_status"),
    [
        ("M%FCller/segments/1", 422),
        ("a/segments/%FF", 422),
        ("a/segments/1?target_lang=d%E9", 422),
        ("acme%2Fsegments%2Fx", 422),
        ("acme%2fsegments/x", 422),
        ("acme/segments%2Fx", 422),
        ("M%C3%BCller/segments/1", 200),
        ("acme/segments/file%2F1", 200),
        ("acme%252F/segments/1", 200),
    ],
)
def test_ambiguously_encoded_url_is_rejected(int8_model, path, expected_status):
    async def run_scenario():
        async with start_blocked_service(int8_model) as (client, _, _):
            return await client.put(f"/projects/{path}", json={"source": "a", "target": "b"})

    assert asyncio.run(run_scenario()).status_code == expected_status


def test_response_that_fails_after_its_headers_is_counted_as_an_error():
    async def fail_after_headers(scope, receive, send):
        await send({"type": "http.response.start", "status": 200, "headers": []})
        raise KeyError

    async def run_scenario():
        async with start_blocked_service() as (client, _, _):
            scope = {"type": "http", "method": "GET", "path": "/", "raw_path": b"/"}
            scope |= {"query_string": b"", "headers": []}
            middleware = RequestMiddleware(fail_after_headers, client.service)
            await middleware(scope, None, asyncio.Queue().put)
            return client.service.metrics.take_snapshot().render()[0]

    assert b'_count{route="other",status="500"} 1.0' in asyncio.run(run_scenario())
