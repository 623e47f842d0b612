"""An open-loop load generator: virtual users type on schedule, without waiting for responses."""

import asyncio
import gc
import json
import math
import selectors
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from random import Random
from time import perf_counter
from typing import Any, NamedTuple

from wlac.decoding.query import Phrase
from wlac.errors import WlacError
from wlac.evaluation.keystrokes import find_word_spans
from wlac.loadtest.client import CompletionClient, ServerEndpoint, TimedResponse
from wlac.loadtest.scenarios import Answer, KeystrokeRequest, Scenario, SideRequest
from wlac.text.caret import TextEdit

PAUSE_JITTER_FRACTION = 1 / 3
"""Pauses are uniformly distributed within this fraction of their mean."""
RAMP_UP_PAUSE_COUNT = 20
"""The length of the ramp-up, in pauses. It staggers the users' first keystrokes."""
RESPONSE_CUTOFF_FRACTION = 0.02
"""The final fraction of a pause, in which a response is too late to be accepted."""
WAKEUP_MARGIN_SECONDS = 0.0005
"""Allowance for timer latency, divided among the users. Each wakes that early and busy-waits."""
SUPERSEDED_STATUS = 409
_CONFIG_ERROR_STATUSES = (401, 403, 404, 405)


@dataclass
class RequestRecord:
    keystroke: KeystrokeRequest
    cold: bool
    """Whether this is the first request for its segment."""
    scheduled_time: float
    response: asyncio.Future[TimedResponse]
    successor: RequestRecord | None = field(default=None, repr=False, compare=False)
    """The same user's next keystroke."""

    @property
    def status(self) -> int:
        return self.response.result().status

    @property
    def answering_record(self) -> RequestRecord:
        """This record or, if it was superseded, the user's next one that was not."""
        record = self
        while record.status == SUPERSEDED_STATUS and record.successor:
            record = record.successor
        return record

    @property
    def latency_ms(self) -> float:
        arrival_time = self.answering_record.response.result().arrival_time
        return 1000 * (arrival_time - self.scheduled_time)

    @cached_property
    def response_json(self) -> Any:
        return json.loads(self.response.result().content)

    @property
    def top_word(self) -> str | None:
        has_word = self.response.done() and self.status == 200 and self.response_json["suggestions"]
        return self.response_json["suggestions"][0]["text"] if has_word else None


class SideRequestRecord(NamedTuple):
    name: str
    status: int
    latency_ms: float


@dataclass
class LoadTestRun:
    user_count: int
    records: list[RequestRecord] = field(default_factory=list)
    keystroke_counts: list[tuple[int, int]] = field(default_factory=list)
    """The keystroke count and character count of each finished segment."""
    word_count: int = 0
    """Translated words, including those of unfinished segments."""
    side_records: list[SideRequestRecord] = field(default_factory=list)
    steady_start_time: float = -math.inf
    steady_end_time: float = math.inf
    """All users were active from `steady_start_time` to `steady_end_time`."""
    scenarios_exhausted: bool = False

    def raise_on_error(self) -> None:
        if statuses := [record.status for record in self.records if record.status != 200]:
            raise WlacError(f"{len(statuses)} requests failed, the first with status {statuses[0]}")


def simulate_users(
    server: ServerEndpoint,
    scenarios: Iterator[Scenario],
    user_count: int,
    pause_seconds: float,
    duration_seconds: float = math.inf,
) -> LoadTestRun:
    """Run `user_count` users that share `scenarios`. See `simulate_sessions`."""
    return simulate_sessions(server, [scenarios] * user_count, pause_seconds, duration_seconds)


def simulate_sessions(
    server: ServerEndpoint,
    sessions: Sequence[Iterator[Scenario]],
    pause_seconds: float,
    duration_seconds: float = math.inf,
) -> LoadTestRun:
    """Run a user for each of `sessions`, until it is exhausted or `duration_seconds` has elapsed.

    If `pause_seconds` is 0, each user waits for a response before sending the next request.
    """
    run = LoadTestRun(user_count := len(sessions))
    side_tasks: list[asyncio.Task[None]] = []

    async def send_side_requests(requests: Sequence[SideRequest], client_id: str) -> None:
        client = CompletionClient(server)  # a browser has more connections for these
        for name, method, path, fields in requests:
            start_time = perf_counter()
            message = server.encode_message(method, path, fields, client_id)
            status, _, arrival_time = await (await client.send(message))
            latency_ms = 1000 * (arrival_time - start_time)
            run.side_records.append(SideRequestRecord(name, status, latency_ms))
        await client.close()

    async def run_user(user_index: int, client: CompletionClient, start_time: float) -> None:
        random, client_id, sequence_number = Random(user_index), uuid.uuid4().hex, 0
        previous_record: RequestRecord | None = None
        deadline = start_time + duration_seconds
        send_time = start_time + pause_seconds * (1 + RAMP_UP_PAUSE_COUNT * user_index / user_count)
        run.steady_start_time = max(run.steady_start_time, send_time)
        while send_time < deadline and (scenario := next(sessions[user_index], None)):
            answer, cold, left = None, True, ""
            while send_time < deadline:
                try:
                    keystroke = scenario.send(answer)
                except StopIteration as stop:
                    if counts := stop.value:
                        run.keystroke_counts.append(counts[:2])
                        run.word_count += counts.word_count
                    break
                sequence_number += 1
                fields = keystroke.fields | {"seq": sequence_number}
                message = server.encode_request(fields, client_id)
                await asyncio.sleep(send_time - perf_counter() - WAKEUP_MARGIN_SECONDS / user_count)
                while perf_counter() < send_time:
                    pass
                response = await client.send(message, send_time)
                record = RequestRecord(keystroke, cold, send_time, response)
                run.records.append(record)
                if previous_record:
                    previous_record.successor = record
                previous_record = record
                if keystroke.side_requests:
                    job = send_side_requests(keystroke.side_requests, client_id)
                    side_tasks.append(asyncio.create_task(job))
                jitter = random.uniform(1 - PAUSE_JITTER_FRACTION, 1 + PAUSE_JITTER_FRACTION)
                send_time += pause_seconds * jitter
                cutoff_time = send_time - RESPONSE_CUTOFF_FRACTION * pause_seconds
                timeout_seconds = cutoff_time - perf_counter() if pause_seconds else None
                await asyncio.wait([record.response], timeout=timeout_seconds)
                send_time = send_time if pause_seconds else perf_counter()
                answer, cold = _parse_answer(record, server), False
                left = "" if "typed" in fields else f"{fields['left']}{fields.get('right', '')}"
            else:
                run.word_count += len(find_word_spans(left))
        run.steady_end_time = min(run.steady_end_time, send_time)
        run.scenarios_exhausted |= send_time < deadline
        await client.close()

    async def run_all_users() -> None:
        clients = [CompletionClient(server) for _ in range(user_count)]
        for client in clients:
            await client.connect()
        start_time = perf_counter()
        await asyncio.gather(
            *(run_user(index, client, start_time) for index, client in enumerate(clients))
        )
        await asyncio.gather(*side_tasks)

    gc.disable()  # Garbage collection pauses would count as server latency.
    # Other selectors round a timeout up to the next millisecond, which would count too.
    loop = asyncio.SelectorEventLoop(selectors.SelectSelector())
    try:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(run_all_users())
    finally:
        gc.enable()
    return run


def _parse_answer(record: RequestRecord, server: ServerEndpoint) -> Answer | None:
    if record.response.done() and record.status in _CONFIG_ERROR_STATUSES:
        content = record.response.result().content[:200]
        raise WlacError(f"{server.url} answered {record.status}: {content!r}")
    if not record.response.done() or record.status != 200:
        return None
    try:
        top_word, phrase = record.top_word, None
        if fields := record.response_json.get("phrase"):
            edit = TextEdit(*(fields[name] for name in TextEdit._fields))
            phrase = Phrase(edit, fields["confidence"])
        return Answer(top_word, phrase)
    except (ValueError, KeyError, TypeError) as error:
        raise WlacError(f"{server.url} does not respond as a wlac server does") from error
