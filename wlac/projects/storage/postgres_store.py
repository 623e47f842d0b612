"""The store that replicas share: PostgreSQL, through psycopg."""

import os
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Dumper, Loader
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import Format, TransactionStatus

from wlac.errors import WlacError
from wlac.projects.errors import DatabaseUnavailableError, ProjectStorageError
from wlac.projects.index_keys import compute_fingerprint
from wlac.projects.storage.store import (
    FORMAT_VERSION,
    SCHEMA,
    UNUSED_PROJECT_QUERY,
    TransactionMode,
    check_commit_deadline,
    check_format_version,
)

_CONNECTION_DEFAULTS = {
    "fallback_application_name": "wlac",
    "connect_timeout": "3",
    "tcp_user_timeout": "5000",
    "keepalives_idle": "2",
    "keepalives_interval": "1",
    "keepalives_count": "3",
}
_SESSION_SETUP = """
    SELECT set_config('synchronous_commit', 'on', false)
        WHERE current_setting('synchronous_commit') = 'off';
    -- Release the locks of a replica that is suspended or disconnected.
    SET idle_in_transaction_session_timeout = '20s';
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
    -- Statistics lag behind an import, and every statement on one project has a matching index.
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off;
    -- Keep translators' text out of the server's log.
    SET log_parameter_max_length_on_error = 0"""
# libpq's messages quote parts of the URL, which hold the password if it is not percent-encoded.
_CONNECTION_FAILURE_CAUSES = (
    "password authentication failed",
    "no password supplied",
    "no pg_hba.conf entry",
    "does not exist",
    "failed to resolve host",
    "connection refused",
    "timeout expired",
    "too many clients",
    "the database system is starting up",
    "the database system is shutting down",
    "certificate",
)
_WRITE_LOCK, _IMPORT_LOCK, _SCHEMA_LOCK = range(3)

_Connection = psycopg.Connection[tuple[Any, ...]]


class _StringDumper(Dumper):
    """Strings are stored as UTF-8 in `bytea`: `text` rejects U+0000, and depends on the locale."""

    format = Format.BINARY
    oid = psycopg.adapters.types["bytea"].oid

    def dump(self, obj: str) -> bytes:
        return obj.encode()


class _StringLoader(Loader):
    format = Format.BINARY

    def load(self, data: Buffer) -> str:
        return str(data, "utf-8")


class _PostgresTransaction:
    def __init__(self, connection: _Connection) -> None:
        self._connection = connection

    def execute(self, statement: str, *parameters: object) -> list[Any]:
        query = statement.replace("?", "%s").encode()
        cursor = self._connection.execute(query, parameters, binary=True)
        return cursor.fetchall() if cursor.description else []

    def insert_rows(self, table: str, rows: Sequence[Sequence[object]]) -> None:
        statement = f"COPY {table} FROM STDIN (FORMAT BINARY)".encode()
        with self._connection.cursor().copy(statement) as copy:
            copy.set_types(["int8" if isinstance(value, int) else "bytea" for value in rows[0]])
            for row in rows:
                copy.write_row(row)


class PostgresStore:
    """Holds at most one connection per thread that has used it concurrently.

    psycopg_pool is not used: it reconnects with exponential backoff, and logs libpq's messages.
    """

    def __init__(self, url: str) -> None:
        self._url = url
        parameters = _parse_url(url)
        self._parameters: dict[str, Any] = _CONNECTION_DEFAULTS | parameters
        names = ("host", "hostaddr", "port", "dbname", "user", "service", "options")
        variables = ("PGHOST", "PGPORT", "PGDATABASE", "PGUSER", "PGSERVICE", "PGOPTIONS")
        self.location_id = "postgresql-" + compute_fingerprint(
            *(str(parameters.get(name)) for name in names),
            *(os.environ.get(name, "") for name in variables),
        ).hex()  # fmt: skip
        self._idle_connections: list[_Connection] = []
        self._last_poll: tuple[object, dict[str, Hashable]] | None = None

    def __reduce__(self) -> tuple[object, ...]:
        return PostgresStore, (self._url,)

    @contextmanager
    def begin_transaction(self, key: str, mode: TransactionMode) -> Iterator[_PostgresTransaction]:
        if mode == "read":
            begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
        else:
            begin = f"""BEGIN ISOLATION LEVEL READ COMMITTED;
                SELECT pg_advisory_xact_lock({_compute_lock_id(key, _WRITE_LOCK)})"""
        with self._borrow_connection(begin) as connection:
            yield _PostgresTransaction(connection)
            if mode != "read":
                check_commit_deadline()
            connection.execute("COMMIT")

    @contextmanager
    def lock_imports(self, key: str, *, blocking: bool) -> Iterator[bool]:
        function = "pg_advisory_lock" if blocking else "pg_try_advisory_lock"
        query = f"SELECT {function}({_compute_lock_id(key, _IMPORT_LOCK)})".encode()
        connection = self._connect()
        try:
            with _wrap_postgres_errors():
                ((is_acquired,),) = connection.execute(query).fetchall()
            yield blocking or is_acquired
        finally:
            connection.close()

    def delete_project(self, key: str, *, only_if_unused: bool = False) -> bool:
        with self.begin_transaction(key, "write") as transaction:
            if only_if_unused and not transaction.execute(UNUSED_PROJECT_QUERY, key):
                return False
            for table in ("wlac_entries", "wlac_changes"):
                transaction.execute(f"DELETE FROM {table} WHERE project = ?", key)
            statement = "DELETE FROM wlac_projects WHERE project = ? RETURNING version"
            return bool(transaction.execute(statement, key))

    def poll_projects(self) -> dict[str, Hashable]:
        """Transfers one row unless a project has changed."""
        marker = "token # staging_token"
        with self.begin_transaction("", "read") as transaction:
            checksum = transaction.execute(f"SELECT sum({marker}) FROM wlac_projects")
            if not self._last_poll or self._last_poll[0] != checksum:
                rows = transaction.execute(f"SELECT project, {marker} FROM wlac_projects")
                self._last_poll = checksum, dict(rows)
        return self._last_poll[1]

    def may_have_project(self, key: str) -> bool:
        return not self._last_poll or key in self._last_poll[1]

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle_connections.pop().close()

    @contextmanager
    def _borrow_connection(self, begin_statement: str) -> Iterator[_Connection]:
        with _wrap_postgres_errors():
            connection = self._begin_on_connection(begin_statement.encode())
            try:
                yield connection
            except psycopg.Error:
                connection.close()  # a new connection also recreates dropped tables
                raise
            finally:
                if connection.info.transaction_status == TransactionStatus.INTRANS:
                    with suppress(psycopg.Error):
                        connection.rollback()
                if connection.info.transaction_status == TransactionStatus.IDLE:
                    self._idle_connections.append(connection)
                else:
                    connection.close()

    def _begin_on_connection(self, begin_statement: bytes) -> _Connection:
        """Prefer an idle connection. If it is broken, the others are too: the server restarted."""
        idle_connection = None
        with suppress(IndexError):
            idle_connection = self._idle_connections.pop()
        connection = idle_connection or self._connect()
        try:
            connection.execute(begin_statement)
        except psycopg.Error:
            connection.close()
            if not idle_connection:
                raise
            self.close()
            return self._begin_on_connection(begin_statement)
        return connection

    def _connect(self) -> _Connection:
        try:
            # A prepared statement would keep the plan that was chosen for an empty table.
            connection = psycopg.connect(
                autocommit=True, prepare_threshold=None, **self._parameters
            )
        except (psycopg.Error, ValueError) as error:
            message = str(error).lower()
            causes = [cause for cause in _CONNECTION_FAILURE_CAUSES if cause in message]
        else:
            try:
                with _wrap_postgres_errors():
                    _set_up_connection(connection)
            except BaseException:
                connection.close()
                raise
            return connection
        # Raised outside the handler, so that the exception has no context.
        cause = (causes or ["check that it runs, and the URL"])[0]
        cause = cause.replace("does not exist", "the database or role does not exist")
        raise DatabaseUnavailableError(f"cannot connect to PostgreSQL: {cause}")


def _parse_url(url: str) -> dict[str, Any]:
    if url.startswith(("postgresql://", "postgres://")):
        with suppress(psycopg.Error, ValueError):
            parameters = conninfo_to_dict(url)
            ports = str(parameters.get("port", "")).replace(",", "")
            if "@" not in str(parameters.get("host")) and (not ports or ports.isdigit()):
                return parameters
    raise WlacError(
        "--database-url: expected postgresql://user:password@host:port/database, "
        "with special characters percent-encoded"
    )


def _set_up_connection(connection: _Connection) -> None:
    """Configure the session, and create the tables if this is the first use of the database."""
    connection.adapters.register_dumper(str, _StringDumper)
    connection.adapters.register_loader("bytea", _StringLoader)
    connection.execute(_SESSION_SETUP)
    table_query = "SELECT to_regclass('wlac_format') IS NOT NULL"
    if connection.execute(table_query).fetchone() != (True,):
        # A session lock: the transaction must start after it, to see a concurrent creation.
        connection.execute("SELECT pg_advisory_lock(%s)", [_compute_lock_id("", _SCHEMA_LOCK)])
        with connection.transaction():
            if connection.execute(table_query).fetchone() != (True,):
                for statement in SCHEMA:
                    connection.execute(statement.format(text="BYTEA").encode())
                statement = f"CREATE TABLE wlac_format AS SELECT {FORMAT_VERSION} AS version"
                connection.execute(statement.encode())
        connection.execute("SELECT pg_advisory_unlock_all()")
    for (version,) in connection.execute("SELECT version FROM wlac_format"):
        check_format_version(version)


def _compute_lock_id(key: str, purpose: int) -> int:
    return int.from_bytes(compute_fingerprint("wlac", key, str(purpose))[:8]) >> 1


@contextmanager
def _wrap_postgres_errors() -> Iterator[None]:
    """Report only the class of an error: its message may quote a row."""
    try:
        yield
    except psycopg.Error as error:
        message = f"PostgreSQL: {type(error).__name__}"
        if error.sqlstate:
            message += f" (SQLSTATE {error.sqlstate})"
        # Connection failures, invalid transaction states (read-only standby, idle timeout),
        # rollbacks, too many connections, lock timeouts and shutdowns are transient.
        if (error.sqlstate or "08").startswith(("08", "25", "40", "53300", "55", "57")):
            raise DatabaseUnavailableError(f"{message}: the database is unavailable") from None
        raise ProjectStorageError(message) from None
