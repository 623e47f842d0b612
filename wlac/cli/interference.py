"""`wlac interference`."""

import json
import signal
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wlac.cli.options import JsonOption, ThreadsOption
from wlac.errors import WlacError
from wlac.loadtest.heavy_requests import generate_heavy_requests
from wlac.loadtest.interference import measure_interference
from wlac.loadtest.processes import start_servers
from wlac.runtime.bundle import Bundle


def run_interference_test(
    bundle: Annotated[Path, Argument(help="The bundle to serve, on a temporary server.")],
    only: Annotated[
        list[str] | None, Option(help="Send only the requests whose name has this; repeatable.")
    ] = None,
    seconds: Annotated[
        float, Option(min=0.01, help="Cancel a completion, continuation or alignment after this.")
    ] = 1,
    max_delay_ms: Annotated[float, Option(min=0, help="Exit with 1 on a longer delay.")] = 50,
    threads: ThreadsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure how long the heaviest request of each route delays another client's keystrokes."""
    requests = [
        request
        for request in generate_heavy_requests()
        if not only or any(part in request.name for part in only)
    ]
    if not requests:
        raise WlacError("--only: no request has such a name; try `align` or `tags`")
    options = [f"--threads={threads}"] if threads else []
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the server is stopped
    results = []
    with start_servers(bundle, Bundle(bundle).manifest.pair, options) as (server,):
        for result in measure_interference(server, requests, seconds):
            results.append(result)
            delays = f"{result.delay_ms:7.1f} ms  (warm {result.warm_delay_ms:5.1f})"
            line = f"{delays}  {result.status or 'cut':>3}  {result.name}"
            print(json.dumps(result._asdict()) if as_json else line, flush=True)
    if slow_names := [result.name for result in results if result.delay_ms > max_delay_ms]:
        raise WlacError(
            f"{len(slow_names)} of {len(results)} requests delayed a keystroke by over "
            f"--max-delay-ms {max_delay_ms:g}: {'; '.join(slow_names)}"
        )
