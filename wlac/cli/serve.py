"""`wlac serve`. The options that configure the server itself are the fields of `Settings`."""

import inspect
import sys
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from wlac.cli.bundle_cache import get_or_export_bundle
from wlac.cli.options import (
    BackboneOption,
    CacheDirOption,
    DeviceOption,
    PrecisionOption,
    ThreadsOption,
)
from wlac.errors import WlacError
from wlac.models.defaults import DEFAULT_PAIR
from wlac.runtime.bundle import Precision
from wlac.runtime.options import (
    Device,
    RuntimeOptions,
    get_default_cache_mb,
    get_default_thread_count,
)
from wlac.server.settings import Settings
from wlac.text.languages import LanguagePair, parse_language_pair

if TYPE_CHECKING:
    from wlac.server.served_bundles import BundleSource


def _expand_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer one option for each field of `Settings` instead of the `settings` parameter."""
    command_parameters = dict(inspect.signature(command).parameters)
    del command_parameters["settings"]
    settings_parameters = inspect.signature(Settings).parameters

    @wraps(command)
    def run_command(**options: Any) -> None:
        settings = Settings(**{name: options.pop(name) for name in settings_parameters})
        command(**options, settings=settings)

    parameters = [*command_parameters.values(), *settings_parameters.values()]
    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return run_command


@_expand_settings
def serve_models(
    bundles: Annotated[
        list[Path] | None,
        Argument(
            envvar="WLAC_BUNDLES", help="Bundles to serve. The first for a pair is its default."
        ),
    ] = None,
    pair: Annotated[
        list[str] | None,
        Option(
            envvar="WLAC_PAIR",
            help="Serve --backbone for this language pair; repeat for several.",
            show_default=f"{DEFAULT_PAIR}, unless bundles are named",
        ),
    ] = None,
    backbone: BackboneOption = None,
    host: Annotated[str, Option(envvar="WLAC_HOST", help="Address to listen on.")] = "127.0.0.1",
    port: Annotated[
        int,
        Option(envvar="WLAC_PORT", min=0, max=65535, help="TCP port; 0 selects any free port."),
    ] = 8000,
    device: DeviceOption = Device.AUTO,
    precision: PrecisionOption = None,
    workers: Annotated[
        int,
        Option(envvar="WLAC_WORKERS", min=1, max=64, help="Processes that serve the port."),
    ] = 1,
    threads: ThreadsOption = None,
    cache_mb: Annotated[
        int | None,
        Option(
            envvar="WLAC_CACHE_MB",
            min=1,
            help="Size of each model's prefix tree cache, in each worker.",
            show_default=f"{RuntimeOptions.cache_mb}, or less if the workers' would not fit",
        ),
    ] = None,
    cache_dir: CacheDirOption = None,
    *,
    settings: Settings,
) -> None:
    """Serve completions over HTTP."""
    from wlac.completion.model_loader import load_model
    from wlac.projects.repository import ProjectRepository
    from wlac.runtime.sessions import prepare_cuda
    from wlac.server.auth.access_control import AccessControl
    from wlac.server.auth.api_keys import ApiKeyStore
    from wlac.server.listener import bind_socket
    from wlac.server.logs import log, log_to_stderr
    from wlac.server.model_registry import ModelLoader
    from wlac.server.served_bundles import create_bundle_sources

    if workers > 1 and sys.platform == "win32":
        raise WlacError("--workers: Windows supports only 1; start several servers instead")
    pair_names = pair or ([] if bundles else [DEFAULT_PAIR])
    backbone_pairs = list(dict.fromkeys(map(parse_language_pair, pair_names)))
    named_sources = create_bundle_sources(bundles or [], backbone_pairs)
    if device is Device.CUDA:
        prepare_cuda()  # fail before the first export, not after it

    locate_bundles = partial(
        _locate_bundles, named_sources, backbone_pairs, backbone, cache_dir, precision
    )
    if workers > 1:
        threads = threads or get_default_thread_count(workers)
        model_count = len(named_sources) + len(backbone_pairs)
        cache_mb = cache_mb or get_default_cache_mb(workers * model_count)
    # With idle work, most forward passes are prefetching, so CPU time outweighs their latency.
    options = RuntimeOptions(
        device,
        precision,
        threads,
        cache_mb or RuntimeOptions.cache_mb,
        spin_threads=not settings.idle_work,
    )
    loader = ModelLoader(locate_bundles, partial(load_model, options=options))
    # Invalid settings fail here, and not in each worker.
    api_keys = AccessControl(settings, ApiKeyStore(settings)).api_keys
    projects = ProjectRepository(settings.data_dir, settings.database_url)
    with (
        bind_socket(host, port, allow_non_loopback=settings.no_auth or bool(api_keys)) as listener,
        log_to_stderr(as_json=settings.has_json_log),
    ):
        if project_count := projects.count_unserved_projects():
            log.warning(
                "SQLite projects in --data-dir, which --database-url neither serves nor erases: %d."
                " Run `wlac project copy --to database`, then remove projects/ and indexes/sqlite/",
                project_count,
            )
        if workers > 1:
            from wlac.server.workers.supervisor import Supervisor

            Supervisor(listener, workers, settings, loader, api_keys).run()
        else:
            from wlac.server.lifecycle import run_server
            from wlac.server.service import Service

            run_server(listener, Service(settings, loader, api_keys))


def _locate_bundles(
    named_sources: list[BundleSource],
    backbone_pairs: list[LanguagePair],
    backbone: str | None,
    cache_dir: Path | None,
    precision: Precision | None,
) -> list[BundleSource]:
    from wlac.server.served_bundles import BundleSource

    return named_sources + [
        BundleSource(str(pair), get_or_export_bundle(backbone, pair, cache_dir, precision))
        for pair in backbone_pairs
    ]
