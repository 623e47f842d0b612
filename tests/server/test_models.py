"""Named models, and a canary's promotion and rollback, on real servers."""

import asyncio
import json
import shutil
from random import Random

import httpx
import pytest

from helpers.bundles import copy_bundle, create_service
from helpers.processes import generate_traffic, scrape_metrics, start_server, wait_until
from helpers.toy_models import sample_sentence_pair
from wlac.completion.model_loader import load_model
from wlac.errors import WlacError
from wlac.runtime.bundle import Bundle
from wlac.runtime.bundle_versions import roll_back_version, set_candidate
from wlac.runtime.options import Device, RuntimeOptions
from wlac.server.app import create_app
from wlac.server.served_bundles import create_bundle_sources
from wlac.server.settings import Settings
from wlac.text.languages import LanguagePair
from wlac.text.tokenizer import Tokenizer

OPERATOR_KEY, ACME_KEY, OTHER_KEY = (name * 16 for name in "oax")


def get_model_name(client, client_id="", key=OPERATOR_KEY, **fields):
    """Return the name of the model that answers, or the error code."""
    headers = {"X-Wlac-Client": client_id, "Authorization": f"Bearer {key}"}
    body = client.post("/complete", json={"source": "cat", **fields}, headers=headers).json()
    return body.get("model") or body["error"]["code"]


def get_translation_model_name(client, path, key):
    """Return the name in the request's log line, since the response has none."""
    body = {"q": "cat.", "source": "en", "target": "zz", "api_key": key}
    request_id = client.post(path, json=body).headers["X-Request-Id"]
    lines = wait_until(lambda: [line for line in client.log if f'"{request_id}"' in line])
    return json.loads(lines[0]).get("model")


def type_sentences(client, model_name):
    random = Random(0)
    for source, target in (sample_sentence_pair(random) for _ in range(12)):
        for end in [index + 1 for index in range(len(target)) if target[index - 1] in " ."]:
            fields = {"source": source, "left": target[:end], "model": model_name}
            assert client.post("/complete", json=fields).json()["model"] == model_name


@pytest.mark.parametrize("options", [(), ("--workers", 2)], ids=["one worker", "two workers"])
def test_canary_promotion_and_rollback_fail_no_request(toy_directory, tmp_path, options):
    toy_bundle, directory = Bundle(toy_directory / "bundle"), tmp_path / "served"
    good_name = copy_bundle(toy_bundle.directory, directory)
    model_fields = toy_bundle.manifest_fields["model"]
    extra_words = Tokenizer(toy_bundle.read_part("target.model"), None).encode("fish old eats dog")
    model_fields = model_fields | {"prompt": [*model_fields["prompt"], *extra_words]}
    degraded_name = copy_bundle(toy_bundle.directory, tmp_path / "degraded", model=model_fields)

    with start_server(directory, *options) as client, generate_traffic(client.base_url) as outcomes:

        def list_candidate_clients(client_count=10):
            names = {index: get_model_name(client, str(index)) for index in range(client_count)}
            return {index for index, name in names.items() if name == degraded_name}

        set_candidate(directory, tmp_path / "degraded", 10)
        models = client.post("/models/reload").json()["models"]
        assert [(m["name"], m["alias"], m["role"], m["percent"]) for m in models] == [
            (good_name, "served", "current", 90),
            (degraded_name, "served", "candidate", 10),
        ]
        candidate_clients = list_candidate_clients(200)
        assert 6 <= len(candidate_clients) <= 38
        headers = {"X-Wlac-Client": str(min(candidate_clients))}
        response = client.post("/continue", json={"source": "cat."}, headers=headers)
        assert response.json()["model"] == degraded_name
        set_candidate(directory, None, 50)
        client.post("/models/reload")
        assert candidate_clients < list_candidate_clients(200)

        rates = {}
        for name in (good_name, degraded_name):
            type_sentences(client, name)
            metrics = scrape_metrics(client)
            written, other = (
                metrics["wlac_top_suggestions_total", name, result]
                for result in ("written", "not_written")
            )
            rates[name] = written / (written + other)
            assert metrics["wlac_keystroke_latency_seconds_count", name] >= written + other > 15
        assert rates[good_name] > rates[degraded_name] + 0.2

        assert client.post("/models/promote", json={"model": good_name}).status_code == 422
        assert client.post("/models/promote", json={"model": degraded_name}).status_code == 200
        assert len(list_candidate_clients()) == 10
        assert client.post("/models/rollback", json={"model": degraded_name}).status_code == 200
        assert not list_candidate_clients()
        assert client.post("/models/rollback", json={"model": "served"}).status_code == 404
        for action, expected_name in (("rollback", good_name), ("promote", degraded_name)):
            response = client.post(f"/models/{action}", json={"model": degraded_name})
            assert [model["name"] for model in response.json()["models"]] == [expected_name]
        roll_back_version(directory)  # as another replica would
        assert client.post("/models/rollback", json={"model": degraded_name}).status_code == 200
        assert get_model_name(client) == good_name
        response = client.post("/models/reload", json={"bundle": "other"})
        assert response.json()["error"]["message"].startswith("body: ")
    assert set(outcomes) == {200}
    assert Bundle(directory).manifest.name == good_name


def test_adapted_model_serves_only_its_project(toy_directory, tmp_path):
    general_name = copy_bundle(toy_directory / "bundle", tmp_path / "general")
    adapted_name = copy_bundle(toy_directory / "bundle", tmp_path / "adapted", backbone="adapted")
    (tmp_path / "keys").write_text(f"{OPERATOR_KEY}\n{ACME_KEY} acme\n{OTHER_KEY} other\n")
    options = ["--keys-file", tmp_path / "keys", "--data-dir", tmp_path / "data", "--log-requests"]

    def configure_project(name, key, **fields):
        headers = {"Authorization": f"Bearer {key}"}
        return client.put(f"/projects/{name}", json=fields, headers=headers).status_code

    with start_server(tmp_path / "general", tmp_path / "adapted", *options) as client:
        assert get_model_name(client) == general_name
        assert get_model_name(client, model="adapted") == adapted_name
        assert get_model_name(client, model=adapted_name) == adapted_name
        assert get_model_name(client, model="missing") == "unknown_model"
        assert configure_project("acme", OPERATOR_KEY, model="missing") == 404
        assert configure_project("acme", OPERATOR_KEY, model="adapted") == 200
        assert configure_project("other", OTHER_KEY, model="adapted") == 403
        assert configure_project("other", OTHER_KEY) == 200
        assert get_model_name(client, key=ACME_KEY, project="acme") == adapted_name
        assert get_model_name(client, key=ACME_KEY, project="acme", model="general") == general_name
        assert get_model_name(client, key=OTHER_KEY, project="other") == general_name
        for name in ("adapted", adapted_name):
            fields = {"project": "other", "model": name}
            assert get_model_name(client, key=OTHER_KEY, **fields) == "unknown_model"
        for path, key, expected_name in (
            ("/projects/acme/translate", ACME_KEY, adapted_name),
            ("/projects/acme/translate", OTHER_KEY, None),
            ("/projects/other/translate", OTHER_KEY, general_name),
            ("/translate", ACME_KEY, general_name),
        ):
            assert get_translation_model_name(client, path, key) == expected_name
        for name in ("adapted", "missing"):  # the error must not reveal which aliases exist
            assert get_model_name(client, key=OTHER_KEY, project="acme", model=name) == "forbidden"
        client.headers["Authorization"] = f"Bearer {OTHER_KEY}"
        assert [model["alias"] for model in client.get("/models").json()["models"]] == ["general"]
        assert client.post("/models/rollback", json={"model": general_name}).status_code == 403
        assert "adapted" not in client.get("/metrics").text + client.get("/latency.json").text

    with start_server(tmp_path / "general", *options) as client:
        client.headers["Authorization"] = f"Bearer {ACME_KEY}"
        body = client.post("/complete", json={"source": "cat", "project": "acme"}).json()
        assert body["model"] == general_name and "model is not loaded" in body["warnings"][0]


def test_unindexed_project_is_answered_whichever_model_it_names(toy_directory, tmp_path):
    """Its restricted key may name the project's model, which only the index would show."""
    (tmp_path / "keys").write_text(f"{ACME_KEY} acme\n")
    model = load_model(Bundle(toy_directory / "bundle"), RuntimeOptions(Device.CPU, thread_count=1))
    service = create_service(Settings(data_dir=tmp_path, keys_file=tmp_path / "keys"), model)
    service.project_service.projects.update_settings("acme", {"model": "adapted"})
    shutil.rmtree(tmp_path / "indexes", ignore_errors=True)

    async def request_completion():
        transport = httpx.ASGITransport(create_app(service))
        body = {"source": "cat", "project": "acme", "model": "adapted"}
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            client.headers["Authorization"] = f"Bearer {ACME_KEY}"
            response = await client.post("/complete", json=body)
        service.scheduler.close()
        return response.json()

    completion = asyncio.run(request_completion())
    assert completion["model"] == model.name and "index is being built" in completion["warnings"][0]


def test_pair_option_is_the_default_and_aliases_are_unique(toy_directory):
    directory = toy_directory / "bundle"
    (source,) = create_bundle_sources([directory], [LanguagePair("en", "zz")])
    assert (source.alias, source.is_default) == ("bundle", False)
    with pytest.raises(WlacError, match="have the alias bundle"):
        create_bundle_sources([directory, directory], [])


@pytest.mark.parametrize(
    ("name", "expected_alias"), [("mu\u0308ller", "müller"), ("m\udcfc", "m\ufffd")]
)
def test_alias_is_valid_unicode_in_nfc(toy_directory, tmp_path, name, expected_alias):
    (tmp_path / name).symlink_to(toy_directory / "bundle")
    assert create_bundle_sources([tmp_path / name], [])[0].alias == expected_alias
