"""Checks of a server: top-word parity with fp32 on a CPU, and smoke tests of other routes."""

import operator
from collections.abc import Sequence

from pydantic import BaseModel

from wlac.corpus.parallel import Segment
from wlac.decoding.continuous_batching import MAX_BATCH_SIZE
from wlac.evaluation.parity import MIN_AGREEMENT_PERCENT
from wlac.loadtest.client import ServerEndpoint
from wlac.loadtest.processes import ServerProcess
from wlac.loadtest.scenarios import KeystrokeRequest, Scenario
from wlac.loadtest.virtual_users import simulate_users
from wlac.text.words import WORD

TopWords = list[str | None]

_PROJECT_NAME = "benchmark"


class Parity(BaseModel):
    request_count: int
    alone_percent: float
    """Requests whose top word matches the reference, sent serially by one client."""
    batched_percent: float
    """The same, sent by `MAX_BATCH_SIZE` concurrent clients."""

    @classmethod
    def compare(cls, expected: TopWords, serial: TopWords, batched: TopWords) -> Parity:
        def measure_agreement(actual: TopWords) -> float:
            return 100 * sum(map(operator.eq, actual, expected, strict=True)) / len(expected)

        return cls(
            request_count=len(expected),
            alone_percent=measure_agreement(serial),
            batched_percent=measure_agreement(batched),
        )

    @property
    def passed(self) -> bool:
        return min(self.alone_percent, self.batched_percent) >= MIN_AGREEMENT_PERCENT


def collect_top_words(
    server: ServerEndpoint, keystrokes: Sequence[KeystrokeRequest], *, batched: bool
) -> TopWords:
    """Return the top word per keystroke. Each client sends a contiguous range, as a user would."""
    client_count = MAX_BATCH_SIZE if batched else 1
    top_words: TopWords = [None] * len(keystrokes)

    def send_range(client_index: int) -> Scenario:
        start, end = (
            len(keystrokes) * index // client_count for index in (client_index, client_index + 1)
        )
        for index in range(start, end):
            answer = yield keystrokes[index]
            top_words[index] = answer.top_word if answer else None
        return None

    simulate_users(
        server, map(send_range, range(client_count)), client_count, pause_seconds=0
    ).raise_on_error()
    return top_words


def check_routes(
    server: ServerProcess, segment: Segment, *, supports_continuation: bool
) -> dict[str, bool]:
    """Return pass or fail for a project, a reload and, with `supports_continuation`, /continue."""
    word = max(WORD.finditer(segment.target), key=lambda match: len(match[0]))
    request = {"source": segment.source, "left": segment.target[: word.start() + 1]}

    def request_suggestions(**fields: object) -> list[str]:
        response = server.request_json("POST", "/complete", request | fields)
        return [suggestion["text"] for suggestion in response["suggestions"]]

    invented_word = word[0] + "qxq"  # which only the project can supply
    target = segment.target[: word.start()] + invented_word + segment.target[word.end() :]
    confirmed = {"source": segment.source, "target": target}
    server.request_json("PUT", f"/projects/{_PROJECT_NAME}/segments/1", confirmed)
    results = {"project": invented_word in request_suggestions(project=_PROJECT_NAME)}
    original = request_suggestions()
    server.request_json("POST", "/models/reload")
    # `spans` is part of the response cache's key, so the reloaded model computes this one.
    results["reload"] = bool(original) and request_suggestions(spans=True)[:1] == original[:1]
    if supports_continuation:
        response = server.request_json("POST", "/continue", {"source": segment.source})
        results["continue"] = bool(WORD.search(response["text"]))
    return results
