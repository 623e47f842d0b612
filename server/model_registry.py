"""The loaded models: selection for a request, and reloading without dropping a request."""

import asyncio
import ctypes
import gc
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from wlac.completion.model_loader import LoadedModel
from wlac.completion.request import InvalidRequest
from wlac.errors import WlacError
from wlac.runtime.bundle import Bundle, BundleVersions
from wlac.runtime.bundle_versions import VersionMismatchError, list_version_names
from wlac.runtime.options import Device
from wlac.server.auth.api_keys import ANONYMOUS_CALLER, Caller
from wlac.server.errors import InvalidBundle, NotReady, Overloaded, UnknownModel, UnknownPair
from wlac.server.logs import log
from wlac.server.metrics import Metrics
from wlac.server.scheduling.scheduler import Scheduler
from wlac.server.schemas import Languages
from wlac.server.served_bundles import BundleSource, ServedBundle, load_served_bundle
from wlac.text.languages import LanguagePair, get_primary_language

MAX_PENDING_RELOADS = 3
"""Includes the reload that is running."""
UNLOAD_DELAYS_SECONDS = (0.1, 1, 10)
"""Delays before each attempt to free the old models, which in-flight requests may still use."""


type RegistryState = Sequence[tuple[BundleSource, BundleVersions]]


class ModelLoader(NamedTuple):
    locate_bundles: Callable[[], Sequence[BundleSource]]
    """Called once, at startup. It may export a bundle first."""
    load_model: Callable[[Bundle], LoadedModel]
    """Loads, warms up and validates one version."""


class ModelRegistry:
    def __init__(self, loader: ModelLoader, scheduler: Scheduler, metrics: Metrics) -> None:
        self.bundles: Sequence[ServedBundle] = ()
        self._loader = loader
        self._scheduler = scheduler
        self._metrics = metrics
        self._loader_executor = ThreadPoolExecutor(1, "wlac-loader")
        self._reload_lock = asyncio.Lock()
        self._pending_reload_count = 0

    @property
    def models(self) -> list[LoadedModel]:
        return [model for bundle in self.bundles for model in bundle.models]

    def check_loaded(self) -> None:
        if not self.bundles:
            raise NotReady("the models are still loading")

    def select_pair(
        self, languages: Languages, model_name: str | None = None, caller: Caller = ANONYMOUS_CALLER
    ) -> LanguagePair:
        """Return the only pair that matches the arguments. One that is unset matches any.

        An alias may name a client, so the result must not reveal one that `caller` cannot list.
        """
        self.check_loaded()
        source, target = languages.source_lang, languages.target_lang
        pairs = list(dict.fromkeys(bundle.pair for bundle in self.bundles))
        matching_pairs = [
            pair
            for pair in pairs
            if (not source or get_primary_language(source) == pair.source)
            and (not target or get_primary_language(target) == pair.target)
        ]
        if not matching_pairs:
            loaded_pairs = ", ".join(map(str, pairs))
            raise UnknownPair(
                f"source_lang, target_lang: no model for that pair; loaded: {loaded_pairs}"
            )
        if model_name is not None:
            named_pairs = {b.pair for b in self.list_bundles(caller) if b.has_name(model_name)}
            if named_pairs.intersection(matching_pairs):
                matching_pairs = [pair for pair in matching_pairs if pair in named_pairs]
            elif caller.projects is None:
                raise UnknownModel
        if len(matching_pairs) > 1:
            choices = ", ".join(map(str, matching_pairs))
            raise InvalidRequest(f"source_lang, target_lang: choose one of {choices}")
        return matching_pairs[0]

    def select_model(
        self,
        pair: LanguagePair,
        model_name: str | None,
        project_alias: str | None,
        caller: Caller,
        client_id: bytes,
    ) -> LoadedModel:
        """Return the model that the request names, or else the project's, or else the default."""
        bundles = [b for b in self.list_bundles(caller, project_alias) if b.pair == pair]
        if model_name is None:
            bundle = max(bundles, key=lambda b: (b.alias == project_alias, b.source.is_default))
            return bundle.select_version(client_id)
        for bundle in bundles:
            if bundle.alias == model_name:
                return bundle.select_version(client_id)
            if model := bundle.find_version(model_name):
                return model
        raise UnknownModel

    def list_bundles(self, caller: Caller, project_alias: str | None = None) -> list[ServedBundle]:
        """A model may have learned a client's text, so a restricted key gets only its project's."""
        return [
            bundle
            for bundle in self.bundles
            if caller.projects is None or bundle.source.is_default or bundle.alias == project_alias
        ]

    def has_alias(self, alias: str) -> bool:
        return any(bundle.alias == alias for bundle in self.bundles)

    async def change_versions(self, name: str, change: Callable[[Path, str], None]) -> None:
        """Apply `change` to each bundle that has the version `name`. A reload must follow."""
        self.check_loaded()
        try:
            await asyncio.to_thread(_change_bundles, self.bundles, name, change)
        except (WlacError, OSError) as error:
            raise InvalidBundle(str(error)) from error

    def export_state(self) -> RegistryState:
        return [(bundle.source, bundle.versions) for bundle in self.bundles]

    async def apply_state(self, state: RegistryState) -> None:
        """Replace the loaded versions with those that another process serves."""
        await self._replace_bundles(lambda: state)

    async def load_models(self, state: RegistryState | None = None) -> None:
        gc.collect()
        # Otherwise each full collection traverses the libraries' objects and stalls a request.
        gc.freeze()

        def load_bundles() -> list[ServedBundle]:
            return self._load_bundles(state or _read_state(self._loader.locate_bundles()))

        self._swap_bundles(await self._scheduler.run_on_inference_thread(load_bundles))
        _release_memory()

    async def reload(self) -> None:
        """Serve what the directories hold now, or keep all the models and raise `InvalidBundle`."""
        self.check_loaded()
        if self._pending_reload_count >= MAX_PENDING_RELOADS:
            raise Overloaded(f"{MAX_PENDING_RELOADS} reloads are already pending")
        self._pending_reload_count += 1
        try:
            await self._replace_bundles(partial(_read_state, [b.source for b in self.bundles]))
        except InvalidBundle as error:
            self._metrics.count_reload(ok=False)
            log.error("Reload failed, %s", error)
            raise
        finally:
            self._pending_reload_count -= 1
        self._metrics.count_reload(ok=True)
        log.info("Reloaded %s", self)

    def __str__(self) -> str:
        return ", ".join(
            f"{model.name} ({model.device}, {model.precision})" for model in self.models
        )

    async def _replace_bundles(self, get_state: Callable[[], RegistryState]) -> None:
        async with self._reload_lock:
            old_references = {model.name: weakref.ref(model.completer) for model in self.models}
            error_message = await self._try_replacement(get_state)
            kept_names = {model.name for model in self.models}
            references = [old_references[name] for name in old_references.keys() - kept_names]
            for seconds in UNLOAD_DELAYS_SECONDS if references or error_message else ():
                await asyncio.sleep(seconds)
                self._scheduler.clear_idle_tasks()
                await self._run_off_event_loop(_release_memory)
                if not any(reference() for reference in references):
                    break
        if error_message:
            raise InvalidBundle(f"the previous models remain loaded: {error_message}")

    async def _try_replacement(self, get_state: Callable[[], RegistryState]) -> str | None:
        """Load and swap in the new models. Return an error message if that fails."""
        try:
            bundles = await self._run_off_event_loop(lambda: self._load_bundles(get_state()))
            for old_bundle, bundle in zip(self.bundles, bundles, strict=True):
                for model in bundle.models:
                    _check_replacement(old_bundle.current, model)
        except Exception as error:  # any library that reads a bundle may raise its own type
            return " ".join(str(error).split())[:500] or type(error).__name__
        self._swap_bundles(bundles)
        return None

    def _load_bundles(self, state: RegistryState) -> list[ServedBundle]:
        return [
            load_served_bundle(source, versions, self._loader.load_model, self.models)
            for source, versions in state
        ]

    async def _run_off_event_loop[T](self, function: Callable[[], T]) -> T:
        """Call `function` on the loader thread, or on the inference thread if a model uses CUDA.

        A CUDA graph belongs to the thread that captured it, and concurrent work breaks a capture.
        """
        if any(model.device is Device.CUDA for model in self.models):
            return await self._scheduler.run_on_inference_thread(function)
        return await asyncio.get_running_loop().run_in_executor(self._loader_executor, function)

    def _swap_bundles(self, bundles: Sequence[ServedBundle]) -> None:
        self.bundles = bundles
        self._metrics.set_model_info(self.models)


def _read_state(sources: Sequence[BundleSource]) -> RegistryState:
    return [(source, BundleVersions.read(source.directory)) for source in sources]


def _change_bundles(
    bundles: Sequence[ServedBundle], name: str, change: Callable[[Path, str], None]
) -> None:
    directories = [b.source.directory for b in bundles if b.find_version(name)] or [
        b.source.directory for b in bundles if name in list_version_names(b.source.directory)
    ]
    if not directories:
        raise UnknownModel("a `name`")
    mismatches = []
    for directory in directories:
        try:
            change(directory, name)
        except VersionMismatchError as error:  # a candidate's own directory may be served too
            mismatches.append(str(error))
    if len(mismatches) == len(directories):
        raise VersionMismatchError("; ".join(mismatches))


def _check_replacement(old: LoadedModel, new: LoadedModel) -> None:
    if (old.manifest.pair, old.device) != (new.manifest.pair, new.device):
        replacement = f"{new.manifest.pair} on {new.device}"
        raise WlacError(f"{old.name} on {old.device} would become {replacement}")


def _release_memory() -> None:
    gc.collect()
    # glibc retains the memory of freed weights until `malloc_trim`, which other platforms lack.
    with suppress(AttributeError, OSError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)
