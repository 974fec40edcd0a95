"""Kafka Connect in standalone mode, and Debezium's connectors on it."""

import json
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from environment import setting
from kafka_topic import create_topics
from postgres import USER, Database
from processes import Background, free_port

# Debezium reports progress only for the tables that it follows, so `catch_up` writes to this one.
_MARKS = "marks"


class Connect(Background):
    def __init__(self, folder: Path) -> None:
        self._port = free_port()
        tools = setting("FRAZIL_TEST_TOOLS")
        settings = {
            "bootstrap.servers": setting("FRAZIL_TEST_KAFKA"),
            "listeners": f"http://127.0.0.1:{self._port}",
            "key.converter": "org.apache.kafka.connect.json.JsonConverter",
            "value.converter": "org.apache.kafka.connect.json.JsonConverter",
            "offset.storage.file.filename": "offsets",
            "offset.flush.interval.ms": 200,
            "plugin.path": f"{tools}/debezium",
            # The default scans every class of every jar, which is slow.
            "plugin.discovery": "service_load",
        }
        lines = (f"{name}={value}\n" for name, value in settings.items())
        (folder / "worker.properties").write_text("".join(lines))
        command = [
            *("java", "-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"),
            *("-XX:-UsePerfData", "-Djava.net.preferIPv4Stack=true", "-Duser.timezone=UTC"),
            *(f"-Djava.io.tmpdir={folder}", "-Dlog4j2.level=INFO"),
            *("-cp", f"{tools}/connect/jars/*"),
            *("org.apache.kafka.connect.cli.ConnectStandalone", "worker.properties"),
        ]
        super().__init__(command, folder / "connect.log", cwd=folder)

    def is_ready(self) -> bool:
        try:
            return self._request("GET", "/health")[0] == 200
        except ConnectionError:
            return False

    def call(self, method: str, path: str, body: object = None) -> Any:
        status, reply = self._request(method, path, body)
        assert status < 300, f"{method} {path}: {reply}"
        return json.loads(reply or "null")

    def _request(self, method: str, path: str, body: object = None) -> tuple[int, str]:
        sent = None if body is None else json.dumps(body)
        with closing(HTTPConnection("127.0.0.1", self._port, timeout=60)) as connection:
            connection.request(method, path, sent, {"content-type": "application/json"})
            response = connection.getresponse()
            return response.status, response.read().decode()


class Debezium:
    """Follows one database, whose name is also that of the connector, slot and topic prefix."""

    def __init__(self, connect: Connect, database: Database) -> None:
        self.database = database
        self._connect = connect
        self._path = f"/connectors/{database.name}"

    def topic(self, table: str) -> str:
        return f"{self.database.name}.public.{table}"

    @contextmanager
    def following(self, partitions: Mapping[str, int]) -> Iterator[None]:
        """Follows the tables that are named, into topics of so many partitions."""
        self.database.execute(f"CREATE TABLE {_MARKS} (id serial PRIMARY KEY)")
        partitions = {**partitions, _MARKS: 1}
        create_topics({self.topic(table): count for table, count in partitions.items()})

        config = {
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "database.hostname": "127.0.0.1",
            "database.port": str(self.database.port),
            "database.user": USER,
            "database.dbname": self.database.name,
            "plugin.name": "pgoutput",
            "slot.name": self.database.name,
            "topic.prefix": self.database.name,
            "table.include.list": ",".join(f"public.{table}" for table in partitions),
            # By default, Debezium leaves out truncates.
            "skipped.operations": "none",
        }
        self._connect.call("PUT", f"{self._path}/config", config)
        try:
            yield
        finally:
            self._connect.call("DELETE", self._path)

    def wait_for_slot(self) -> None:
        """Changes made from now on are streamed, and so are not part of the snapshot."""
        self._connect.wait_until("there is a slot", lambda: self._slot("confirmed_flush_lsn"))

    def catch_up(self) -> None:
        """Returns once Kafka has every change so far."""
        written = self.database.value("SELECT pg_current_wal_lsn() - '0/0'")

        def is_past() -> bool:
            self._check_tasks()
            self.database.execute(f"INSERT INTO {_MARKS} DEFAULT VALUES")
            # Connect stores an offset once Kafka has acknowledged all records before it.
            offsets = self._connect.call("GET", f"{self._path}/offsets")["offsets"]
            offset = offsets[0]["offset"] if offsets else {}
            return "snapshot" not in offset and offset.get("lsn_commit", 0) > written

        self._connect.wait_until("Debezium has caught up", is_past)

    @contextmanager
    def slot_lost(self) -> Iterator[None]:
        """Changes made inside are never streamed. Afterwards, Debezium takes a fresh snapshot."""
        self._connect.call("PUT", f"{self._path}/stop")
        self._connect.wait_until("the slot is free", lambda: not self._slot("active"))
        self.database.execute(f"SELECT pg_drop_replication_slot('{self.database.name}')")
        self._connect.call("DELETE", f"{self._path}/offsets")
        yield
        self._connect.call("PUT", f"{self._path}/resume")
        self.catch_up()

    def _slot(self, column: str) -> object:
        self._check_tasks()
        slots = f"pg_replication_slots WHERE slot_name = '{self.database.name}'"
        return self.database.value(f"SELECT (SELECT {column} FROM {slots})")

    def _check_tasks(self) -> None:
        for task in self._connect.call("GET", f"{self._path}/status")["tasks"]:
            assert task["state"] != "FAILED", task["trace"]
