"""The server's log. It never contains a translator's text, and never blocks a request.

Records go into a bounded deque, which a background thread writes to stderr. `QueueHandler` was
measured on Python 3.14 at 27 µs of CPU per record, against 0.4 µs for `log_event`. If nothing
reads stderr, its queue also either grows without bound or, once full, makes the logging thread
itself write an error to stderr, which blocks.
"""

import json
import logging
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

MAX_BUFFERED_RECORDS = 10_000
"""If nothing reads stderr, the oldest records beyond this limit are dropped."""
FLUSH_INTERVAL_SECONDS = 0.1

# A record is (timestamp, level, message, fields).
_buffered_records: deque[tuple[float, str, str, dict[str, object]]] = deque(
    maxlen=MAX_BUFFERED_RECORDS
)

log = logging.getLogger("wlac")


def log_event(level: str, message: str, fields: dict[str, object]) -> None:
    """Buffer a record without the overhead of `logging`. Use it for per-request records."""
    _buffered_records.append((time.time(), level, message, fields))


def log_failure(operation: str, error: Exception, request_id: str | None = None) -> None:
    """Log the type and traceback of `error`. Its message may quote a translator's text."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    extra = {"request_id": request_id}
    log.error("%s failed with %s\n%s", operation, type(error).__name__, frames, extra=extra)


class _BufferingHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        """Buffer `record` without its `exc_info`, which may quote a translator's text."""
        request_id = getattr(record, "request_id", None)
        fields: dict[str, object] = {"request_id": request_id} if request_id else {}
        message = record.getMessage()
        if record.name == "asyncio":  # the lines after the first contain the results of tasks
            message = message.partition("\n")[0]
        log_event(record.levelname.lower(), message, fields)


@contextmanager
def log_to_stderr(*, as_json: bool) -> Iterator[None]:
    """Buffer the records of every logger, and write them to stderr from a background thread."""
    stop_event = threading.Event()

    def format_record(timestamp: float, level: str, message: str, fields: dict[str, object]) -> str:
        if not as_json:
            return " ".join([message, *(f"{name}={value}" for name, value in fields.items())])
        iso_time = datetime.fromtimestamp(timestamp, UTC).isoformat(timespec="milliseconds")
        return json.dumps({"time": iso_time, "level": level, "message": message} | fields)

    def write_records() -> None:
        while not stop_event.wait(FLUSH_INTERVAL_SECONDS) or _buffered_records:
            for _ in range(len(_buffered_records)):
                with suppress(OSError):  # one write per line, since workers share stderr
                    sys.stderr.write(format_record(*_buffered_records.popleft()) + "\n")
                    sys.stderr.flush()

    handler = _BufferingHandler()
    root_logger = logging.getLogger()
    previous_handlers = log.handlers
    log.handlers = []
    root_logger.addHandler(handler)
    writer_thread = threading.Thread(target=write_records, name="wlac-log", daemon=True)
    writer_thread.start()
    try:
        yield
    finally:
        root_logger.removeHandler(handler)
        log.handlers = previous_handlers
        stop_event.set()
        writer_thread.join(timeout=2)
