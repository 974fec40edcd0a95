"""A request: `{"table": TABLE, "sql": "SELECT * FROM t", "filter": "id > 3"}`.

TABLE is one of:

    {"catalog": "local", "db": "/abs/catalog.db", "name": "ns.t"}
    {"catalog": "glue", "name": "ns.t"}
    {"catalog": "rest", "name": "ns.t"}
    {"catalog": "served", "uri": "http://...", "token": null, "name": "merged.ns.t"}
    {"catalog": "s3tables", "bucket": "arn:...", "name": "ns.t"}    (PyIceberg only)

The table is loaded afresh, and is called `t` in `sql`. Without `sql`, the reply holds every row.
`filter` is PyIceberg's row filter; the other engines ignore it, as they push down `WHERE`.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

# A SQL catalog keys its rows by this name.
CATALOG_NAME = "frazil"


@dataclass(frozen=True)
class Local:
    db: Path


@dataclass(frozen=True)
class Glue:
    pass


@dataclass(frozen=True)
class Rest:
    table_bucket: str | None = None


@dataclass(frozen=True)
class Served:
    uri: str
    token: str | None

    def properties(self) -> dict[str, str]:
        return {"uri": self.uri} | ({"token": self.token} if self.token else {})


Catalog = Local | Glue | Rest | Served


@dataclass(frozen=True)
class Request:
    catalog: Catalog
    namespace: str
    table: str
    sql: str | None
    filter: str | None

    @classmethod
    def parse(cls, line: bytes) -> Self:
        fields = json.loads(line)
        namespace, _, table = fields["table"]["name"].rpartition(".")
        catalog = _parse_catalog(fields["table"])
        return cls(catalog, namespace, table, fields.get("sql"), fields.get("filter"))


def _parse_catalog(table: dict[str, Any]) -> Catalog:
    match table["catalog"]:
        case "local":
            return Local(Path(table["db"]))
        case "glue":
            return Glue()
        case "rest":
            return Rest()
        case "served":
            return Served(table["uri"], table.get("token"))
        case "s3tables":
            return Rest(table["bucket"])
        case other:
            raise ValueError(f"unknown catalog {other!r}")
