"""Real processes for tests and benchmarks: asktell servers, Postgres, nginx and a lossy TCP proxy."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

ASKTELL = [sys.executable, "-m", "asktell"]


def find_free_port():
    """Return a port below the ephemeral range, which no outgoing connection can take during a restart."""
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", 10_000 + secrets.randbelow(20_000)))
            return probe.getsockname()[1]


def wait_until(condition, timeout_seconds=60):
    """Poll `condition` until it returns a truthy value, and return that value."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"condition not met within {timeout_seconds} s"
        time.sleep(0.02)
    return result


class Server:
    """`asktell serve` on a port that stays the same across restarts."""

    def __init__(self, database, *options, log_path=None, command=ASKTELL):
        self.database, self.options, self.command = str(database), options, command
        self.log_path = log_path
        self.port = find_free_port()
        self.target = f"grpc://127.0.0.1:{self.port}"
        self.process = None

    def launch(self):
        """Start the process without waiting for it to listen."""
        with Path(self.log_path or os.devnull).open("ab") as log_file:
            listen = ["--listen", f"127.0.0.1:{self.port}"]
            arguments = [*self.command, "serve", "--json", "--target", self.database, *listen, *self.options]
            self.process = subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=log_file)
        return self

    def wait_until_ready(self):
        with self.process.stdout as output:
            self.urls = json.loads(output.readline())
        self.target = self.urls["target"]
        return self

    def start(self):
        return self.launch().wait_until_ready()

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    __enter__ = start

    def __exit__(self, *exc_info):
        self.kill()


def find_postgres_bin_directory():
    initdb_paths = [
        *Path("/usr/lib/postgresql").glob("*/bin/initdb"),
        *filter(None, [shutil.which("initdb")]),
    ]
    return Path(initdb_paths[-1]).resolve().parent if initdb_paths else None


class Postgres:
    """A cluster in a temporary directory. `is_durable` enables fsync, which SIGKILL tests do not need."""

    def __init__(self, is_durable=False):
        self.data_directory = Path(tempfile.mkdtemp(prefix="asktell-postgres-"))
        self.port, self.is_durable = find_free_port(), is_durable
        self.user = "nobody" if os.geteuid() == 0 else None  # Postgres refuses to run as root
        if self.user:
            shutil.chown(self.data_directory, self.user)
        initdb = self._start_program(
            "initdb", "--no-sync", "--auth=trust", "--username=postgres", "--encoding=UTF8"
        )
        assert initdb.wait() == 0

    def _start_program(self, program, *arguments):
        command = [find_postgres_bin_directory() / program, "-D", self.data_directory, *arguments]
        return subprocess.Popen(
            command,
            user=self.user,
            cwd=self.data_directory,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

    def start(self):
        listen_options = ["-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        fsync = f"fsync={'on' if self.is_durable else 'off'}"
        self.process = self._start_program(
            "postgres", *listen_options, "-c", fsync, "-c", "shared_buffers=32MB"
        )
        wait_until(self._accepts_queries)
        return self

    def _accepts_queries(self):
        import psycopg

        with suppress(psycopg.OperationalError):
            self.execute("SELECT 1")
            return True
        return False

    def execute(self, statement):
        import psycopg

        with psycopg.connect(self.get_url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def get_url(self, database):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def create_database(self):
        name = f"test_{secrets.token_hex(6)}"
        self.execute(f"CREATE DATABASE {name}")
        return self.get_url(name)

    def kill(self):
        """Send SIGKILL to the postmaster and all its children."""
        if self.process.poll() is not None:
            return
        parent = psutil.Process(self.process.pid)
        parent.suspend()
        children = parent.children()
        for process in [*children, parent]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()
        wait_until(lambda: not any(map(_is_alive, children)))

    __enter__ = start

    def __exit__(self, *exc_info):
        self.process.send_signal(signal.SIGQUIT)  # immediate shutdown, which frees the shared memory
        self.process.wait()
        shutil.rmtree(self.data_directory)


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


class Nginx:
    """nginx in `directory`, with the `server` blocks of `configuration`, one of which listens on `port`."""

    def __init__(self, directory, configuration, port):
        self.directory, self.configuration, self.port = directory, configuration, port

    def __enter__(self):
        modules = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        temp_paths = "".join(f"{module}_temp_path {module};" for module in modules)
        (path := self.directory / "nginx.conf").write_text(
            "daemon off; master_process off; pid nginx.pid; error_log nginx.log; events {}\n"
            f"http {{ access_log access.log; {temp_paths}\n{self.configuration}\n}}"
        )
        self.process = subprocess.Popen([find_nginx(), "-p", self.directory, "-c", path])
        wait_until(self._is_listening)
        return self

    def _is_listening(self):
        assert self.process.poll() is None, "nginx exited"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def __exit__(self, *exc_info):
        self.process.kill()
        self.process.wait()


def find_nginx():
    return shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")


class LossyProxy:
    """A TCP proxy to `upstream_port` that closes a connection if `should_drop(response_bytes)` is true."""

    def __init__(self, upstream_port, should_drop):
        self.upstream_port, self.should_drop, self.drop_count = upstream_port, should_drop, 0
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.target = f"grpc://127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self._accept_connections, daemon=True).start()

    def _accept_connections(self):
        with suppress(OSError):
            while True:
                threading.Thread(
                    target=self._handle_connection, args=self.listener.accept()[:1], daemon=True
                ).start()

    def _handle_connection(self, client):
        with client, suppress(OSError), socket.create_connection(("127.0.0.1", self.upstream_port)) as server:
            threading.Thread(target=self._forward_bytes, args=(client, server, None), daemon=True).start()
            self._forward_bytes(server, client, self.should_drop)

    def _forward_bytes(self, source, sink, should_drop):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65_536):
                if should_drop and should_drop(data):
                    self.drop_count += 1
                    break
                sink.sendall(data)
        for endpoint in (source, sink):
            with suppress(OSError):
                endpoint.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        with self.listener, suppress(OSError):
            self.listener.shutdown(socket.SHUT_RDWR)
