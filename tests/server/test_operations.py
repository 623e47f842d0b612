"""Reloads, shutdown, logs, and the OpenAPI description, on real servers."""

import json
import shutil
import signal
import subprocess
import sys

from helpers.bundles import update_manifest
from helpers.processes import generate_traffic, scrape_metrics, start_server, wait_until
from wlac.runtime.bundle import MANIFEST_FILE_NAME


def test_reloads_under_load_fail_no_request(toy_directory, tmp_path):
    bundle_directory = shutil.copytree(toy_directory / "bundle", tmp_path / "bundle")
    decoder_path = next(bundle_directory.glob("*decoder*"))

    def edit_prompt():
        fields = json.loads((bundle_directory / MANIFEST_FILE_NAME).read_text())
        fields["model"]["prompt"].append(5)
        (bundle_directory / MANIFEST_FILE_NAME).write_text(json.dumps(fields))

    corruptions_by_message = {
        "checksum": lambda: decoder_path.write_bytes(b"broken"),
        "manifest.json fails": edit_prompt,
        "no manifest": lambda: (bundle_directory / MANIFEST_FILE_NAME).unlink(),
        "would become en-fr": lambda: update_manifest(bundle_directory, pair=["en", "fr"]),
    }
    with start_server(bundle_directory) as client, generate_traffic(client.base_url) as outcomes:

        def get_served_model_name():
            return client.post("/complete", json={"source": "cat"}).json()["model"]

        for message, corrupt_bundle in corruptions_by_message.items():
            previous_name = get_served_model_name()
            corrupt_bundle()
            assert message in client.post("/models/reload").json()["error"]["message"]
            assert get_served_model_name() == previous_name
            shutil.copytree(toy_directory / "bundle", bundle_directory, dirs_exist_ok=True)
            update_manifest(bundle_directory, backbone=message)
            (model,) = client.post("/models/reload").json()["models"]
            assert get_served_model_name() == model["name"] != previous_name
        update_manifest(bundle_directory, backbone="by signal")
        client.process.send_signal(signal.SIGHUP)
        wait_until(lambda: scrape_metrics(client)["wlac_reloads_total", "ok"] == 5)
        assert get_served_model_name() != model["name"]
        metrics = scrape_metrics(client)
    assert set(outcomes) == {200}
    assert metrics["wlac_reloads_total", "failed"] == 4
    assert sum(key[0] == "wlac_model_info" for key in metrics) == 1


def test_sigterm_drains_requests_and_exits_cleanly(toy_directory):
    with start_server(toy_directory / "bundle", "--drain-seconds", 4) as client:
        with generate_traffic(client.base_url) as outcomes:
            client.process.terminate()
            wait_until(lambda: client.get("/readyz").status_code == 503)
            outcome_count = len(outcomes)
            wait_until(lambda: len(outcomes) > outcome_count + 30)
        assert set(outcomes) == {200} and client.process.wait(30) == 0


def test_json_log_has_request_ids_and_omits_user_text(toy_directory):
    with start_server(toy_directory / "bundle", "--log-requests") as client:
        response = client.post("/complete", json={"source": "secret cat"})
        generated_id = response.headers["X-Request-Id"]
        client.get("/projects/secret", headers={"X-Request-Id": "mine-1"})
        response = client.get("/healthz", headers={"X-Request-Id": "a secret"})
        replacement_id = response.headers["X-Request-Id"]
    records_by_id = {record.get("request_id"): record for record in map(json.loads, client.log)}
    success, failure = records_by_id[generated_id], records_by_id["mine-1"]
    assert (success["route"], success["status"]) == ("/complete", 200)
    assert (failure["route"], failure["code"]) == ("/projects/{name}", "unknown_project")
    assert replacement_id in records_by_id and "secret" not in "".join(client.log)


def test_schemathesis_finds_no_server_error(toy_directory, tmp_path):
    with start_server(toy_directory / "bundle", "--data-dir", tmp_path / "data") as client:
        command = [sys.executable, "-m", "schemathesis.cli", "run"]
        command += [f"{client.base_url}/openapi.json", "--checks", "not_a_server_error"]
        command += ["--max-examples", "10", "--seed", "1", "--phases", "fuzzing", "--mode", "all"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        metrics = scrape_metrics(client)
    assert result.returncode == 0, result.stdout
    assert metrics["wlac_rejections_total", "invalid_request"] > 50
    assert metrics["wlac_rejections_total", "internal"] == 0
