"""A temporary PostgreSQL cluster on loopback, with password authentication and default durability."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import psycopg

from helpers.processes import find_free_port, skip_outside_ci, wait_until

PASSWORD = "Geheimwort4711"


def list_child_ids(process_id):
    child_ids = []
    for directory in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if int((directory / "stat").read_text().rpartition(")")[2].split()[1]) == process_id:
                child_ids.append(int(directory.name))
    return child_ids


class PostgresCluster:
    def __init__(self, binary_directory, directory):
        self._binary_directory, self.directory = binary_directory, directory
        self._database_numbers = count(1)
        self._process = None
        # PostgreSQL refuses to run as root.
        self._options = {"cwd": directory}
        if os.geteuid() == 0:
            user = pwd.getpwnam("nobody")
            os.chown(directory, user.pw_uid, user.pw_gid)
            self._options |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        self.port = find_free_port()
        self.url = self._format_url("postgres")
        (directory / "password").write_text(PASSWORD)
        (directory / "password").chmod(0o644)
        command = [binary_directory / "initdb", "-D", "data", "-U", "wlac", "--pwfile=password"]
        command += ["--auth=scram-sha-256", "--no-locale", "--encoding=UTF8", "--no-sync"]
        subprocess.run(command, check=True, capture_output=True, **self._options)

    def start(self):
        """Start the server, and wait for its crash recovery."""
        command = [self._binary_directory / "postgres", "-D", "data", "-p", str(self.port)]
        command += ["-h", "127.0.0.1", "-k", "", "-c", "shared_buffers=32MB"]
        command += ["-c", "dynamic_shared_memory_type=mmap"]  # SIGKILL leaks no POSIX segment

        def is_ready():
            # A start fails while a killed backend is still attached to the shared memory.
            if not self._process or self._process.poll() is not None:
                with (self.directory / "log").open("a") as log:
                    self._process = subprocess.Popen(command, stderr=log, **self._options)
            with suppress(psycopg.OperationalError), psycopg.connect(self.url):
                return True

        wait_until(is_ready, timeout_seconds=60)

    def send_signal(self, signal_number):
        """Signal the postmaster and its children, each of which has its own process group."""
        self._process.send_signal(signal.SIGSTOP)  # so that it starts no child meanwhile
        for child_id in list_child_ids(self._process.pid):
            with suppress(ProcessLookupError):
                os.kill(child_id, signal_number)
        self._process.send_signal(signal_number)

    def kill(self):
        self.send_signal(signal.SIGKILL)
        self._process.wait()

    def stop(self):
        if self._process and self._process.poll() is None:
            self.send_signal(signal.SIGCONT)
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait()

    def create_database(self):
        """Return the URL of a new, empty database."""
        name = f"test{next(self._database_numbers)}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._format_url(name)

    def create_schema(self):
        """Return a URL whose search path is a new schema. Far cheaper than `create_database`."""
        name = f"test{next(self._database_numbers)}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE SCHEMA {name}")
        return f"{self.url}?options=-csearch_path%3D{name}"

    def run_client(self, program, *arguments):
        subprocess.run([self._binary_directory / program, *arguments], check=True)

    def _format_url(self, database):
        return f"postgresql://wlac:{PASSWORD}@127.0.0.1:{self.port}/{database}"


@contextmanager
def start_postgres():
    """Yield a running cluster. If PostgreSQL is missing, skip the test (fail in CI)."""
    paths = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
    if not (path := next(filter(None, paths), None)):
        skip_outside_ci("PostgreSQL is missing")
    # Not under pytest's `tmp_path`, which only its owner can enter.
    with tempfile.TemporaryDirectory(prefix="wlac-postgres-") as directory:
        cluster = PostgresCluster(Path(path).resolve().parent, Path(directory))
        try:
            cluster.start()
            yield cluster
        finally:
            cluster.stop()
