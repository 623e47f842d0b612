"""Runs bulk work, such as parsing an upload, in a subprocess, so that it delays no keystroke.

`ProcessPoolExecutor` was tried on Python 3.14 and loses three guarantees. When one worker dies,
every other running job fails with `BrokenProcessPool`. `Future.cancel()` does not stop a running
job. After the server gets SIGKILL, its workers stay alive and wait for more jobs.
"""

import asyncio
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from io import BytesIO
from typing import IO

from wlac.decoding.thread_priority import set_idle_priority, set_low_priority
from wlac.errors import WlacError
from wlac.formats.files import CHUNK_BYTES, InputFile
from wlac.server.parent_process import exit_with_parent

MAX_CONCURRENT_WORKERS = 2
"""For a pool's bulk jobs, and again for its other jobs, which must not wait behind those."""
MAX_INTERACTIVE_BYTES = 2**20
"""A larger file is a bulk job. It has idle priority, at which a saturated host may starve it."""


class WorkerCrashed(Exception):
    """A worker exited on a signal, out of memory, or on an exception that may quote the file."""


class FileWorkerPool:
    def __init__(self) -> None:
        self._bulk_semaphore = asyncio.Semaphore(MAX_CONCURRENT_WORKERS)
        self._interactive_semaphore = asyncio.Semaphore(MAX_CONCURRENT_WORKERS)

    async def run[T](
        self,
        process_file: Callable[[InputFile], T],
        file_name: str,
        content: IO[bytes],
        max_decompressed_bytes: int,
    ) -> T:
        """Return the result of the picklable `process_file` on `content`, in a new process."""
        job = partial(_process_upload, process_file, file_name[-200:], max_decompressed_bytes)
        start = content.tell()
        byte_count = content.seek(0, os.SEEK_END) - start
        content.seek(start)
        is_bulk = byte_count > MAX_INTERACTIVE_BYTES
        async with self._bulk_semaphore if is_bulk else self._interactive_semaphore:
            return await _run_job(job, content, byte_count, is_bulk=is_bulk)


async def run_in_subprocess[T](job: Callable[[], T], *, is_bulk: bool = True) -> T:
    """Call the picklable `job` in a new process, and return its result."""
    return await _run_job(partial(_call_without_content, job), BytesIO(), 0, is_bulk=is_bulk)


async def _run_job[T](
    job: Callable[[bytes], T], content: IO[bytes], byte_count: int, *, is_bulk: bool
) -> T:
    """A `WlacError` from the worker is re-raised. Canceling this coroutine kills the worker."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", __name__),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,  # a traceback could quote the file
    )
    (set_idle_priority if is_bulk else set_low_priority)(process.pid)
    assert process.stdin and process.stdout
    try:
        with suppress(ConnectionError):
            process.stdin.write(pickle.dumps((job, byte_count)))
            while chunk := content.read(CHUNK_BYTES):
                process.stdin.write(chunk)
                await process.stdin.drain()
        output = await process.stdout.read()
        await process.wait()
    finally:
        if process.returncode is None:
            process.kill()
        process.stdin.close()
    if process.returncode:
        raise WorkerCrashed
    outcome: T | WlacError = pickle.loads(output)
    if isinstance(outcome, WlacError):
        raise outcome
    return outcome


def _process_upload[T](
    process_file: Callable[[InputFile], T], name: str, max_decompressed_bytes: int, content: bytes
) -> T:
    return process_file(InputFile.from_bytes(name, content, max_decompressed_bytes))


def _call_without_content[T](job: Callable[[], T], _: bytes) -> T:
    return job()


def _run_worker() -> None:
    """Read a job and a file from stdin, and write the pickled result or `WlacError` to stdout."""
    job, byte_count = pickle.load(sys.stdin.buffer)
    if len(content := sys.stdin.buffer.read(byte_count)) < byte_count:
        sys.exit(1)
    exit_with_parent()  # a job must not commit after the server has closed stdin or died
    try:
        outcome = job(content)
    except WlacError as error:
        outcome = error
    pickle.dump(outcome, sys.stdout.buffer)
    sys.stdout.buffer.flush()
    os._exit(0)  # freeing the objects of a large import would delay the response


if __name__ == "__main__":
    _run_worker()
