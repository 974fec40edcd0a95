"""Messages that evolve twice go through Kafka and `frazil run`, and read back in two engines."""

from typing import Any

import pytest

from avro_oracle import record
from confluent_registry import ConfluentRegistry
from confluent_serializers import serialize
from expected import without_nulls
from framing import glue_frame, varint
from glue_registry import GlueRegistry
from kafka_topic import Topic
from project import Project, Record, Row
from protobuf_oracle import PROTO3, message_class
from spark_reader import SparkReader
from versions import versions

FORMATS = ["avro", "protobuf", "json"]


def assert_reads_back(project: Project, spark: SparkReader, format: str, rows: list[Row]) -> None:
    assert without_nulls(project.only_rows()) == without_nulls(rows)
    assert spark.rows(project) == project.rows()
    types = project.types()
    assert (types["id"], types["weight"]) == ("long", "double")
    assert types.get("price") == ("decimal(38, 2)" if format == "avro" else None)


def key_of(format: str, number: int) -> tuple[Any, Any]:
    if format == "protobuf":
        return None, message_class(PROTO3 + "message M { int64 n = 1; }")(n=number)
    return record("Key", n="long") if format == "avro" else {"title": "Key"}, {"n": number}


@pytest.mark.parametrize("format", FORMATS)
def test_confluents_serializers(
    project: Project, registry: ConfluentRegistry, spark: SparkReader, format: str
) -> None:
    topic, rows = Topic(), []
    project.configure(registry.settings(), topic.name, format=format, key_format=format)
    sent: list[Record] = []
    sent_rows: list[Row] = []
    for number, version in enumerate(versions(format)):
        key = serialize(registry, format, *key_of(format, number), part="key")
        sent.append(Record(serialize(registry, format, version.schema, version.datum), key))
        sent_rows.append({"_key": {"n": number}, **version.row})
        # Older producers go on writing.
        topic.send(sent)
        rows += sent_rows
        project.succeed("run", "--until-end")
    assert_reads_back(project, spark, format, rows)


@pytest.mark.parametrize("format", FORMATS)
def test_glues_framing_plain_and_compressed(
    project: Project, glue: GlueRegistry, spark: SparkReader, format: str
) -> None:
    topic, rows = Topic(), []
    project.configure(glue.settings(), topic.name, format=format)
    # By full name, Order comes after Box and Item.
    index = varint(2) if format == "protobuf" else b""
    for version in versions(format):
        version_id = glue.add(version.schema, format.upper())
        topic.send(Record(glue_frame(version_id, index + version.body, z)) for z in (False, True))
        rows += [version.row] * 2
        project.succeed("run", "--until-end")
    assert_reads_back(project, spark, format, rows)
