"""Access to a model's files on the Hugging Face hub or in a local directory."""

import json
import logging
from pathlib import Path
from typing import Any

from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache
from torch import Tensor

from wlac.errors import WlacError
from wlac.models.state_dicts import read_state_dict

MAX_TIMEOUT_SECONDS = 86_400
WEIGHTS_FILENAMES = (
    "model.safetensors",
    "pytorch_model.bin",
    "model.safetensors.index.json",
    "pytorch_model.bin.index.json",
)


class ModelFileUnavailableError(WlacError):
    pass


class ModelRepository:
    def __init__(self, name: str, revision: str | None) -> None:
        self.name = name
        self.is_local = Path(name).is_dir()
        self.revision = revision
        """The hub commit, once a file has been fetched; None for a local directory."""
        self.fetched_paths: list[Path] = []

    def fetch_file(self, filename: str) -> Path:
        path = Path(self.name) / filename if self.is_local else self._download_file(filename)
        if not path.is_file():
            raise ModelFileUnavailableError(f"{self.name} has no {filename}")
        self.revision = None if self.is_local else path.parent.name
        self.fetched_paths.append(path)
        return path

    def fetch_any_file(self, *filenames: str) -> Path:
        """Return the first of `filenames` that the repository has."""
        errors = []
        for filename in filenames:
            try:
                return self.fetch_file(filename)
            except ModelFileUnavailableError as error:
                errors.append(error)
        raise ModelFileUnavailableError(f"{errors[0]}; nor is there a {' or '.join(filenames[1:])}")

    def has_local_file(self, filename: str) -> bool:
        return self.is_local and (Path(self.name) / filename).is_file()

    def read_json(self, filename: str) -> Any:
        return json.loads(self.fetch_file(filename).read_bytes())

    def load_weights(self) -> dict[str, Tensor]:
        """Return the tensors of the weights file, or of all shards that an index lists, in fp32."""
        paths = [self.fetch_any_file(*WEIGHTS_FILENAMES)]
        if paths[0].suffix == ".json":
            shard_names = sorted(set(json.loads(paths[0].read_bytes())["weight_map"].values()))
            if any(Path(name).name != name for name in shard_names):
                raise WlacError(f"{self.name}: {paths[0].name} lists a file in another directory")
            paths = list(map(self.fetch_file, shard_names))
        return {name: tensor for path in paths for name, tensor in read_state_dict(path).items()}

    def _download_file(self, filename: str) -> Path:
        logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # retries log two lines
        _limit_hub_timeouts()
        name, revision = self.name, self.revision
        try:
            cached_path = revision and try_to_load_from_cache(name, filename, revision=revision)
            if isinstance(cached_path, str):
                return Path(cached_path)
            return Path(hf_hub_download(name, filename, revision=revision))
        except Exception as error:  # the hub client propagates its HTTP library's exceptions
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise ModelFileUnavailableError(
                f"cannot fetch {filename} of {name} from the Hugging Face hub ({cause}); "
                "check the name and the connection, or pass a local directory"
            ) from error


def _limit_hub_timeouts() -> None:
    """Cap the HF_HUB_*_TIMEOUT variables at MAX_TIMEOUT_SECONDS.

    A huge value is the usual way to disable them, but httpcore2 2.19 passes it to epoll, which
    raises OverflowError above 2**31 ms. The variables override `hf_hub_download`'s arguments.
    """
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_TIMEOUT_SECONDS)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, MAX_TIMEOUT_SECONDS)
