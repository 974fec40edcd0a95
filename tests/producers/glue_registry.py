"""Glue's `GetSchemaVersion`, which the emulator lacks."""

import json
from uuid import UUID, uuid4

from server import Call, Reply, Server


class GlueRegistry(Server):
    arn = "arn:aws:glue:us-east-1:123456789012:registry/tests"

    def __init__(self) -> None:
        super().__init__()
        self._versions: dict[UUID, dict[str, object]] = {}

    def settings(self, **more: object) -> dict[str, object]:
        return {"glue_arn": self.arn, **more}

    def add(self, schema: object, kind: str = "AVRO", version_id: UUID | None = None) -> UUID:
        version_id = version_id or uuid4()
        self._versions[version_id] = {
            "SchemaVersionId": str(version_id),
            "SchemaDefinition": schema if kind == "PROTOBUF" else json.dumps(schema),
            "DataFormat": kind,
            "Status": "AVAILABLE",
        }
        return version_id

    def answer(self, call: Call) -> Reply:
        if call.headers["x-amz-target"] != "AWSGlue.GetSchemaVersion":
            return 400, {"__type": "UnknownOperationException"}
        if "/us-east-1/glue/aws4_request" not in call.headers.get("authorization", ""):
            return 400, {"__type": "MissingAuthenticationTokenException"}
        if version := self._versions.get(UUID(call.body["SchemaVersionId"])):
            return 200, version
        return 400, {"__type": "EntityNotFoundException", "Message": "Schema version is not found."}
