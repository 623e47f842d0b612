"""What a service tells the server's other worker processes. By default there are none."""

from typing import NamedTuple

from wlac.server.auth.api_keys import ApiKeyStore
from wlac.server.model_registry import RegistryState


class KeyState(NamedTuple):
    api_keys: ApiKeyStore
    has_reload_failed: bool = False


class PeerWorkers:
    """Each coroutine returns once every other worker has applied the state."""

    have_started = True
    """Whether every worker has loaded its models once."""

    async def publish_keys(self, state: KeyState) -> None:
        pass

    async def publish_models(self, state: RegistryState) -> None:
        pass
