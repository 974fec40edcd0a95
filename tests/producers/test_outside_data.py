"""Other people's Avro files and AWS's own sample events."""

import json
import os
from base64 import b64decode
from pathlib import Path
from typing import Any
from uuid import UUID

import fastavro
import pytest

from avro_oracle import AvroOracle, record
from confluent_registry import ConfluentRegistry
from glue_registry import GlueRegistry
from project import Project
from protobuf_oracle import message_class, row

pytestmark = pytest.mark.outside_data

DATA = Path(os.environ.get("FRAZIL_TEST_DATA", ""))
EVENTS = DATA / "lambda-events" / "powertools-typescript"


def datums(file: Path) -> tuple[Any, list[bytes]]:
    """The schema, and each datum's bytes as its first writer wrote them."""
    with file.open("rb") as opened:
        blocks: Any = fastavro.block_reader(opened)
        schema, messages = json.loads(blocks.metadata["avro.schema"]), []
        for block in blocks:
            start = 0
            for _ in block:
                messages.append(block.bytes_.getvalue()[start : (start := block.bytes_.tell())])
    return schema, messages


def values(event: str, topic: str) -> list[bytes]:
    [records] = json.loads((EVENTS / event).read_text())["records"].values()
    assert records and {record["topic"] for record in records} == {topic}
    return [b64decode(record["value"]) for record in records]


def avro_files() -> list[Path]:
    # With no files pytest would skip the test. A missing one fails it.
    return sorted((DATA / "avro").glob("*.avro")) or [DATA / "avro" / "any.avro"]


@pytest.mark.parametrize("file", avro_files(), ids=lambda file: file.name)
def test_every_datum_reads_back_as_fastavro_reads_it(project: Project, file: Path) -> None:
    schema, messages = datums(file)
    assert messages
    project.configure_bare_avro(schema)
    project.take(messages)
    assert project.errors() == {}
    assert project.duckdb_rows() == list(map(AvroOracle(schema).row, messages))


def test_the_bare_avro_event(project: Project) -> None:
    schema = record("Product", id="int", name="string", price="double")
    project.configure_bare_avro(schema, topic="mytopic")
    project.take_events(str(EVENTS / "avro.json"))
    assert project.only_rows() == list(map(AvroOracle(schema).row, values("avro.json", "mytopic")))


@pytest.mark.parametrize(
    ("event", "topic", "file", "name"),
    [
        ("protobuf.json", "mytopic", "product.proto", "Product"),
        (
            "samples/kafkaEventProtobuf.json",
            "python-with-avro-doc",
            "samples/user.proto",
            "com.example.User",
        ),
    ],
)
def test_the_bare_protobuf_events(
    project: Project, event: str, topic: str, file: str, name: str
) -> None:
    text = (EVENTS / file).read_text()
    project.configure_bare_protobuf(text, topic=topic)
    project.take_events(str(EVENTS / event))
    of = message_class(text, name)
    assert project.only_rows() == [row(of.FromString(value)) for value in values(event, topic)]


def test_the_protobuf_event_from_confluents_registry(
    project: Project, registry: ConfluentRegistry
) -> None:
    event, text = "protobuf-complex.confluent.json", (EVENTS / "complex.proto").read_text()
    registry.add(text, "PROTOBUF")
    project.configure(
        registry.settings(through_lambda="source"), "confluent_proto", format="protobuf"
    )
    project.take_events(str(EVENTS / event))
    of = message_class(text, "com.example.protobuf.UserProfile")
    # The schema lacks field 8, which holds the bits of the double 88.0.
    rescued = {"_rescued": {"8": 0x4056000000000000}}
    sent = values(event, "confluent_proto")
    assert project.only_rows() == [row(of.FromString(value[2:])) | rescued for value in sent]


def test_the_protobuf_event_from_glues_registry(project: Project, glue: GlueRegistry) -> None:
    event, text = "protobuf-complex.glue.json", (EVENTS / "complex.proto").read_text()
    glue.add(text, "PROTOBUF", UUID("12345678-1234-1234-1234-123456789012"))
    project.configure(glue.settings(through_lambda="source"), "gsr_proto", format="protobuf")
    project.take_events(str(EVENTS / event))
    of = message_class(text, "com.example.protobuf.UserProfile")
    assert project.only_rows() == [row(of.FromString(v[1:])) for v in values(event, "gsr_proto")]


def test_the_avro_event_in_glues_framing(project: Project, glue: GlueRegistry) -> None:
    event, topic = "samples/kafkaEventAvro.json", "python-with-avro-doc"
    schema, [value] = json.loads((EVENTS / "samples/user.avsc").read_text()), values(event, topic)
    glue.add(schema, version_id=UUID(bytes=value[2:18]))
    project.configure(glue.settings(), topic, format="avro")
    project.take_events(str(EVENTS / event))
    assert project.only_rows() == [AvroOracle(schema).row(value[18:])]
