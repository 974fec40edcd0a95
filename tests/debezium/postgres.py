"""A throwaway PostgreSQL on loopback, and its tables as a mirror must hold them."""

import json
import os
import pwd
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from signal import SIGQUIT
from tempfile import TemporaryDirectory
from typing import Any

from environment import setting
from processes import Background, free_port
from project import Row

USER = "postgres"
_MICROSECONDS = 'YYYY-MM-DD"T"HH24:MI:SS.US'

# For each source type: the mirror's type, and SQL that gives a value as `values.py` spells it.
_TYPES: dict[str, tuple[object, str]] = {
    "smallint": ("int", "{}"),
    "integer": ("int", "{}"),
    "bigint": ("long", "{}"),
    "numeric(12,2)": ("decimal(12, 2)", "{}::text"),
    "numeric(38,10)": ("decimal(38, 10)", "{}::text"),
    # Debezium drops trailing zeros.
    "numeric": ("string", "trim_scale({})::text"),
    "real": ("float", "{}::float8"),
    "double precision": ("double", "{}"),
    "boolean": ("boolean", "{}"),
    "text": ("string", "{}"),
    "character(84)": ("string", "{}"),
    "character(88)": ("string", "{}"),
    "character(22)": ("string", "{}"),
    "bytea": ("binary", "encode({}, 'hex')"),
    "uuid": ("string", "{}"),
    "json": ("string", "{}::text"),
    "jsonb": ("string", "{}::text"),
    "date": ("date", "{}"),
    "time without time zone": ("string", "replace(to_char({}, 'HH24:MI:SS.US'), '.000000', '')"),
    "timestamp without time zone": ("timestamp", f"to_char({{}}, '{_MICROSECONDS}')"),
    "timestamp with time zone": ("timestamptz", f"to_char({{}}, '{_MICROSECONDS}\"Z\"')"),
    "interval": ("long", "(extract(epoch FROM {}) * 1000000)::bigint"),
    "integer[]": (["int"], "{}"),
    "text[]": (["string"], "{}"),
}


@dataclass(frozen=True)
class Table:
    name: str
    types: dict[str, object]
    key: list[str]
    rows: list[Row]


@dataclass(frozen=True)
class Database:
    port: int
    name: str

    def create_database(self, name: str) -> Database:
        self.execute(f"CREATE DATABASE {name}")
        return replace(self, name=name)

    def command(self, client: str, *arguments: str) -> list[str]:
        address = f"host=127.0.0.1 port={self.port} user={USER} dbname={self.name}"
        return [str(_installed() / "bin" / client), *arguments, address]

    def run(self, client: str, *arguments: str, script: str = "") -> str:
        ended = subprocess.run(
            self.command(client, *arguments),
            input=script,
            env=environment(),
            capture_output=True,
            encoding="utf-8",
            timeout=60,
        )
        assert ended.returncode == 0, ended.stderr
        return ended.stdout

    def execute(self, script: str) -> str:
        """Each statement is a transaction, unless the script says otherwise."""
        return self.run("psql", "-XqAt", "-v", "ON_ERROR_STOP=1", script=script).strip()

    def query(self, sql: str) -> list[Row]:
        return list(json.loads(self.execute(f"SELECT json_agg(q) FROM ({sql}) q") or "[]"))

    def value(self, sql: str) -> Any:
        ((value,),) = (row.values() for row in self.query(sql))
        return value

    def table(self, name: str) -> Table:
        columns = self.query(f"""
            SELECT attname AS name, format_type(atttypid, atttypmod) AS type,
                attnum = ANY (indkey) AS in_key
            FROM pg_attribute LEFT JOIN pg_index ON indrelid = attrelid AND indisprimary
            WHERE attrelid = '{name}'::regclass AND attnum > 0 AND NOT attisdropped
            ORDER BY attnum
        """)
        types = {column["name"]: _TYPES[column["type"]] for column in columns}
        values = ", ".join(f"{sql.format(name)} AS {name}" for name, (_, sql) in types.items())
        return Table(
            name,
            {name: mirrored for name, (mirrored, _) in types.items()},
            [column["name"] for column in columns if column["in_key"]],
            self.query(f"SELECT {values} FROM {name}"),
        )


def environment() -> dict[str, str]:
    """Without the caller's `PG*` variables, which could name another server."""
    return {"PATH": os.defpath, "LC_ALL": "C", "PGCLIENTENCODING": "UTF8"}


@contextmanager
def serve(log: Path) -> Iterator[Database]:
    with TemporaryDirectory(prefix="frazil-postgres.") as scratch:
        programs = _installed()
        options: dict[str, Any] = {"cwd": scratch, "env": environment()}
        if os.geteuid() == 0:
            # PostgreSQL refuses to run as root, and other users may not see into root's home.
            nobody = pwd.getpwnam("nobody")
            os.chown(scratch, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            programs = _clone(programs, Path(scratch, "programs"))

        initdb = [f"{programs}/bin/initdb", "--no-sync", "-Atrust", "-EUTF8", "-U", USER, "data"]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, **options)

        database = Database(free_port(), "postgres")
        settings = {
            "listen_addresses": "127.0.0.1",
            "port": database.port,
            "unix_socket_directories": "",
            "wal_level": "logical",
            "max_replication_slots": 32,
            "fsync": "off",
            "timezone": "UTC",
        }
        flags = [f"--{name}={value}" for name, value in settings.items()]
        server = Background([programs / "bin" / "postgres", "-D", "data", *flags], log, **options)
        try:
            server.wait_until("it is ready", lambda: "ready to accept" in log.read_text())
            yield database
        finally:
            # After SIGKILL, its children and its shared memory would stay behind.
            server.stop(SIGQUIT)


def _clone(original: Path, prefix: Path) -> Path:
    """A plain copy would look for its files in the original."""
    command = ["micromamba", "create", "--yes", "--quiet", f"--clone={original}"]
    subprocess.run([*command, f"--prefix={prefix}"], check=True)
    return prefix


def _installed() -> Path:
    return Path(setting("FRAZIL_TEST_TOOLS"), "postgres")
