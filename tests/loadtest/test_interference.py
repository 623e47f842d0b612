"""`wlac interference`."""

import json

import pytest

from helpers.processes import run_cli_in_process
from wlac.errors import WlacError
from wlac.loadtest import heavy_requests
from wlac.server import schemas
from wlac.server.libretranslate_schemas import TranslateRequest


def test_heavy_requests_are_within_the_limits():
    assert heavy_requests.MAX_SEGMENT_CHARACTERS == schemas.MAX_SEGMENT_CHARACTERS
    schemas_by_path = {
        "/complete": schemas.CompleteRequest,
        "/continue": schemas.ContinueRequest,
        "/align": schemas.AlignRequest,
        "/prepare": schemas.PrepareRequest,
        "/translate": TranslateRequest,
    }
    paths = set()
    for request in heavy_requests.generate_heavy_requests():
        if schema := schemas_by_path.get(request.path):
            schema.from_fields(json.loads(request.body))
            paths.add(request.path)
    assert paths == schemas_by_path.keys()


def test_each_request_is_reported_and_a_delay_over_the_limit_fails(toy_directory, capsys):
    expected_statuses = {"confirm: tags": 200, "continue: lines": 0, "prepare: tags": 202}
    options = [f"--only={name}" for name in expected_statuses]
    options += ["--seconds=0.05", "--max-delay-ms=0", "--json"]
    with pytest.raises(WlacError, match="of 3 requests delayed a keystroke"):
        run_cli_in_process("interference", toy_directory / "bundle", *options)
    results = list(map(json.loads, capsys.readouterr().out.splitlines()))
    assert {result["name"]: result["status"] for result in results} == expected_statuses
    assert all(result["probe_count"] for result in results)
