"""`wlac loadtest`, against the toy model and against a mock server."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from helpers.processes import run_cli_in_process, start_server
from helpers.toy_models import write_corpus
from wlac.corpus.parallel import Segment
from wlac.decoding.query import CompletionResult, Query, StageTimings
from wlac.errors import WlacError
from wlac.loadtest import baselines
from wlac.loadtest.baselines import CTranslate2Completer, measure_baselines, sample_records
from wlac.loadtest.client import ServerEndpoint
from wlac.loadtest.report import LoadMeasurement
from wlac.loadtest.scenarios import KeystrokeRequest, create_typing_scenario
from wlac.loadtest.sessions import Session, SessionOptions
from wlac.loadtest.sweep import MAX_VIRTUAL_USERS, sweep_user_count
from wlac.loadtest.virtual_users import RequestRecord, simulate_users
from wlac.text.caret import Caret
from wlac.text.languages import LanguagePair

SEGMENT = Segment("The house.", "Das Haus.")
RESPONSE_BODY = {"suggestions": [{"text": "Das"}], "model": "m", "timing_ms": {"total": 0}}


@contextmanager
def start_mock_server(create_response):
    """`create_response` maps request fields to `(status, body)`. Status 0 drops the connection."""

    class MockHandler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            fields = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status, body = create_response(fields)
            self.close_connection = not status
            if status:
                head = f"HTTP/1.1 {status} .\r\nContent-Length: {len(body)}\r\n\r\n"
                self.wfile.write((head + body).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), MockHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield ServerEndpoint(f"http://127.0.0.1:{server.server_port}", LanguagePair("en", "de"))
        finally:
            server.shutdown()


def simulate_one_user(server, pause_seconds):
    scenarios = iter([create_typing_scenario(SEGMENT, 0, 0)])
    return simulate_users(server, scenarios, 1, pause_seconds=pause_seconds)


def test_keystrokes_are_open_loop_and_latency_includes_queuing():
    def respond_slowly(_):
        time.sleep(0.1)
        return 200, json.dumps(RESPONSE_BODY)

    with start_mock_server(respond_slowly) as server:
        run = simulate_one_user(server, pause_seconds=0.01)
    assert run.keystroke_counts == [(9, 9)]  # the correct suggestion arrived too late
    assert run.records[-1].scheduled_time - run.records[0].scheduled_time < 6 * 0.0134
    assert run.records[-1].latency_ms > 400 - 6 * 13.4  # fourth request queued on its connection


def test_rejections_and_dropped_connections_count_as_errors():
    def respond_with_errors(fields):
        return {2: 429, 3: 0}.get(fields["seq"], 200), json.dumps(RESPONSE_BODY)

    with start_mock_server(respond_with_errors) as server:
        measurement = LoadMeasurement.from_run(simulate_one_user(server, pause_seconds=0))
    assert (measurement.requests, measurement.errors) == (5, {"429": 1, "no answer": 1})
    assert (measurement.latency_ms["cold"].count, measurement.latency_ms["warm"].count) == (1, 2)
    assert measurement.saved.value == pytest.approx(200 / 9)
    assert not measurement.meets_latency_budget(1e9)


def test_superseded_keystroke_waits_for_next_suggestions():
    def supersede_two_requests(fields):
        return 409 if fields["seq"] in (2, 3) else 200, json.dumps(RESPONSE_BODY)

    with start_mock_server(supersede_two_requests) as server:
        run = simulate_one_user(server, pause_seconds=0)
    measurement = LoadMeasurement.from_run(run)
    assert (measurement.latency_ms["http"].count, measurement.errors) == (5, {"409": 2})
    arrival_time = run.records[3].response.result().arrival_time
    expected_ms = [1000 * (arrival_time - record.scheduled_time) for record in run.records[1:4]]
    assert measurement.latency_ms["http"].values[1:4] == expected_ms
    assert measurement.meets_latency_budget(1e9)


@pytest.mark.parametrize(("status", "message"), [(404, "answered 404"), (200, "as a wlac server")])
def test_non_wlac_server_raises_error(status, message):
    with (
        start_mock_server(lambda _: (status, "<html>")) as server,
        pytest.raises(WlacError, match=message),
    ):
        simulate_one_user(server, pause_seconds=0)


def test_edits_add_requests_but_no_keystrokes():
    segment = Segment("s", "Das alte Haus steht am Ende der Straße.")
    keystrokes = []
    scenario = create_typing_scenario(segment, 1.0, 0)
    with pytest.raises(StopIteration) as stop_info:
        while True:
            keystrokes.append(next(scenario))
    assert stop_info.value.value == (39, 39, 8)
    assert sum(keystroke.expected_word is not None for keystroke in keystrokes) == 31
    assert any(keystroke.fields.get("right") for keystroke in keystrokes)
    assert any(not segment.target.startswith(keystroke.fields["left"]) for keystroke in keystrokes)


def test_sessions_prepare_their_own_segments_and_write_to_no_named_project():
    server = ServerEndpoint("http://127.0.0.1:1", LanguagePair("en", "de"), "acme")
    segments = enumerate(Segment(source, "Haus") for source in "abcde")
    options = SessionOptions.for_editor(0.15, confirms_segments=False)
    first_session, second_session = (Session(server, segments, options) for _ in range(2))
    keystrokes = [next(next(session)) for session in (first_session, second_session, first_session)]
    assert [keystroke.fields["source"] for keystroke in keystrokes] == ["a", "b", "c"]
    prepared_sources = [keystroke.side_requests[0].fields["sources"] for keystroke in keystrokes]
    assert prepared_sources == [["c", "d"], ["e"], ["d"]]
    assert [request.name for request in keystrokes[2].side_requests] == [
        "prepare",
        "matches",
        "check",
    ]


def test_words_of_an_unfinished_segment_are_counted():
    with start_mock_server(lambda _: (200, json.dumps(RESPONSE_BODY))) as server:
        scenario = create_typing_scenario(Segment("s", "a " * 10_000), 0, 0)
        run = simulate_users(server, iter([scenario]), 1, 0.01, duration_seconds=0.2)
    assert run.word_count == len(run.records) - 1 > 0


@pytest.mark.parametrize("max_users", [0, 1, 7, 55, MAX_VIRTUAL_USERS])
def test_sweep_converges_on_max_user_count(max_users):
    def measure_load(count):
        latency = {"http": SimpleNamespace(p99=0)}
        return SimpleNamespace(
            translators=count, latency_ms=latency, meets_latency_budget=lambda _: count <= max_users
        )

    user_counts = [measurement.translators for measurement in sweep_user_count(measure_load, 4, 50)]
    assert max((count for count in user_counts if count <= max_users), default=0) >= 0.9 * max_users
    # The limit also has an upper bound. With max_users=0, the sweep must go down to one user.
    failing_counts = [count for count in user_counts if count > max_users]
    first_failure = min(failing_counts, default=MAX_VIRTUAL_USERS + 1)
    assert first_failure <= max(max_users + 1, 1.1 * max_users)
    assert min(user_counts) >= 1 and max(user_counts) <= MAX_VIRTUAL_USERS
    assert len(user_counts) == len(set(user_counts)) < 12


def test_loadtest_command_reports_plots_and_enforces_p99(toy_directory, tmp_path, capsys):
    write_corpus(tmp_path / "dev", 2000, seed=8)
    with (
        start_server(toy_directory / "bundle") as server,
        start_server(toy_directory / "bundle", "--no-idle-work") as baseline_server,
    ):
        command = ["loadtest", tmp_path / "dev", "--url", server.base_url, "--pair", "en-zz"]
        options = ["--translators", 3, "--first", 12, "--pause-ms", 0]
        options += ["--also", baseline_server.base_url, "--max-p99-ms", 30_000, "--json"]
        run_cli_in_process(*command, *options, "--plot", tmp_path / "a.svg")
        report = json.loads(capsys.readouterr().out)
        run_cli_in_process(*command, "--first", 12, "--pause-ms", 0, "--phrases", "--json")
        phrase_report = json.loads(capsys.readouterr().out)
        run_cli_in_process(*command, "--first", 3, "--pause-ms", 0, "--editor", "--json")
        editor_report = json.loads(capsys.readouterr().out)
        assert server.get("/projects").json()["projects"] == []
        options = ["--sweep", "--seconds", 0.5, "--pause-ms", 50, "--max-p99-ms", 0]
        with pytest.raises(WlacError, match="p99 is"):
            run_cli_in_process(*command, *options, "--plot", tmp_path / "b.png")
    assert report["errors"] == {} and report["saved"]["value"] > 60
    assert phrase_report["errors"] == editor_report["errors"] == {}
    side_request_counts = {"prepare": 2, "matches": 3, "check": 2, "confirm": 2}
    for name, expected_count in side_request_counts.items():
        assert editor_report["latency_ms"][name]["count"] == expected_count
    usage, (baseline,) = report["server"], report["rivals"].values()
    assert usage["cpu_ms_a_word"] == pytest.approx(1000 * usage["cpu_seconds"] / report["words"])
    assert 0 <= baseline["server"]["cache_hits"] < 100
    assert phrase_report["saved"]["value"] > report["saved"]["value"]
    assert report["latency_ms"]["cold"]["count"] == 12
    assert baseline["right"] == report["right"]
    assert "Requests/s" in capsys.readouterr().out
    assert "<svg" in (tmp_path / "a.svg").read_text() and (tmp_path / "b.png").exists()


def test_sampled_baseline_is_charged_a_cache_miss_only_for_a_first_request(monkeypatch):
    class CachingCompleter:
        pinyin = False

        def __init__(self):
            self.sources = set()
            self.clear_cache = self.sources.clear

        def parse_caret(self, left, *_):
            return Caret.from_context(left)

        def complete(self, query):
            self.sources.add(query.source)
            return CompletionResult([], StageTimings())

    completer = CachingCompleter()
    monkeypatch.setattr(baselines, "perf_counter", lambda: len(completer.sources))  # 1 s per miss
    records = [
        RequestRecord(KeystrokeRequest({"source": source}, "Haus"), not index, 0.0, None)
        for source in ("One", "Two")
        for index in range(3)
    ]
    ((_, result),) = measure_baselines({"cached": completer}, sample_records(records, 3))
    assert result.latency_ms.values == [1000, 0, 0]


@pytest.mark.slow
def test_ctranslate2_baseline_completes_words():
    completer = CTranslate2Completer("google-t5/t5-small", LanguagePair("en", "de"))
    for left, expected_word in (("Öffnen Sie die Ein", "Einstellungen"), ("Öffnen Sie ", "die")):
        query = Query("Open the settings.", Caret.from_context(left))
        assert completer.complete(query).suggestions[0].text == expected_word
