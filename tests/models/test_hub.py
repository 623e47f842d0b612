"""Downloads from a mock of the Hugging Face hub on loopback."""

import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer

from huggingface_hub import constants, hf_hub_download

from wlac.models.backbones import repository

COMMIT = "a" * 40
CONFIG = b'{"model_type": "t5"}'


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200)
        for header in (("X-Repo-Commit", COMMIT), ("ETag", "b"), ("Content-Length", len(CONFIG))):
            self.send_header(*header)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(CONFIG)


def test_download_succeeds_with_timeout_above_epoll_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 2**31)
    monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 2**31)
    with HTTPServer(("127.0.0.1", 0), HubHandler) as server:
        endpoint = f"http://127.0.0.1:{server.server_port}"
        download = partial(hf_hub_download, endpoint=endpoint, cache_dir=tmp_path, token=False)
        monkeypatch.setattr(repository, "hf_hub_download", download)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            model = repository.ModelRepository("owner/model", None)
            assert model.read_json("config.json") == {"model_type": "t5"}
            assert model.revision == COMMIT
        finally:
            server.shutdown()
