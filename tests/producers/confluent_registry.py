"""As much of Confluent's Schema Registry API as serializers and consumers use.

It returns a schema as it was registered, where the real one would print Protobuf anew.
"""

import json
from pathlib import Path
from typing import Any

from server import Call, Reply, Server

Stored = dict[str, Any]


class ConfluentRegistry(Server):
    def __init__(self, certificates: Path | None = None) -> None:
        super().__init__(certificates=certificates)
        self.required_authorization: str | None = None
        self.schemas: dict[int, Stored] = {}
        self.subjects: dict[str, list[int]] = {}
        self.soft_deleted: set[str] = set()

    def settings(self, **more: object) -> dict[str, object]:
        return {"url": self.url, **more}

    def add(
        self,
        schema: object,
        kind: str = "AVRO",
        subject: str = "t-value",
        references: dict[str, tuple[str, int]] | None = None,
    ) -> int:
        """`references` gives a subject and a version by name."""
        listed = [
            {"name": name, "subject": of, "version": version}
            for name, (of, version) in (references or {}).items()
        ]
        text = schema if kind == "PROTOBUF" else json.dumps(schema)
        return self._register(subject, {"schema": text, "schemaType": kind, "references": listed})

    def answer(self, call: Call) -> Reply:
        if call.headers["authorization"] != self.required_authorization:
            return 401, {"error_code": 401, "message": "Unauthorized"}
        match call.method, call.path:
            case "GET", ["schemas", "ids", digits]:
                stored = self.schemas.get(int(digits))
                return (200, stored) if stored else _absent(40403, "Schema")
            case "GET", ["subjects", subject, "versions", version]:
                is_hidden = subject in self.soft_deleted and call.query.get("deleted") != ["true"]
                if subject not in self.subjects or is_hidden:
                    return _absent(40401, "Subject")
                return self._version(subject, int(version))
            case "POST", ["subjects", subject, "versions"] | ["subjects", subject]:
                # A serializer looks up only what it has just registered.
                number = self._register(subject, call.body)
                return self._version(subject, self.subjects[subject].index(number) + 1)
        return super().answer(call)

    def _register(self, subject: str, body: Stored) -> int:
        # The registry leaves out the type of Avro schemas, and an empty list of references.
        keys = ("schema", "schemaType", "references")
        stored = {key: body[key] for key in keys if body.get(key) not in (None, "AVRO", [])}
        same = (number for number, other in self.schemas.items() if other == stored)
        number = next(same, len(self.schemas) + 1)
        self.schemas[number] = stored
        versions = self.subjects.setdefault(subject, [])
        if number not in versions:
            versions.append(number)
        return number

    def _version(self, subject: str, version: int) -> Reply:
        if not 1 <= version <= len(self.subjects[subject]):
            return _absent(40402, "Version")
        number = self.subjects[subject][version - 1]
        return 200, {"subject": subject, "version": version, "id": number, **self.schemas[number]}


def _absent(code: int, what: str) -> Reply:
    return 404, {"error_code": code, "message": f"{what} not found"}
