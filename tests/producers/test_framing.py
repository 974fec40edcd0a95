"""What comes between a registry's header and the message."""

import pytest

from avro_oracle import encode, record
from confluent_registry import ConfluentRegistry
from confluent_serializers import serialize
from framing import confluent_frame, glue_frame
from glue_registry import GlueRegistry
from project import Project, Record
from protobuf_oracle import PROTO3, TWO_MESSAGES, message_class


def test_confluents_index_picks_the_message(project: Project, registry: ConfluentRegistry) -> None:
    registry.schemas[7] = {"schema": TWO_MESSAGES, "schemaType": "PROTOBUF"}
    project.configure(registry.settings(), format="protobuf")
    project.take([bytes.fromhex("00 00000007 0202 0805"), bytes.fromhex("00 00000007 0204 0805")])
    assert project.rows() == [{"a": 5}]
    assert "names no message" in project.errors()[1]


def test_glues_index_counts_nested_messages_by_name(project: Project, glue: GlueRegistry) -> None:
    text = PROTO3 + "message Z { int32 z = 1; } message A { message In { int32 a = 1; } }"
    version = glue.add(text, "PROTOBUF")
    project.configure(glue.settings(), format="protobuf")
    project.take([glue_frame(version, bytes([index, 8, 5])) for index in (1, 2)])
    assert project.only_rows() == [{"a": 5, "z": None}, {"a": None, "z": 5}]


@pytest.mark.parametrize("before", ["", "map<string, int32> m = 1;"], ids=["alone", "after a map"])
def test_a_nested_message_from_confluents_serializer(
    project: Project, registry: ConfluentRegistry, before: str
) -> None:
    nested = "message A { int32 a = 1; } message B { int32 b = 1; }"
    message = message_class(f"{PROTO3}message M {{ {before} {nested} }}", "M.A")(a=5)
    project.configure(registry.settings(), format="protobuf")
    project.take([serialize(registry, "protobuf", None, message)])
    assert project.only_rows() == [{"a": 5}]


def test_bytes_from_confluents_serializer_have_no_length(
    project: Project, registry: ConfluentRegistry
) -> None:
    values = [b"\x02a", b"hello"]
    project.configure(registry.settings(), format="avro")
    project.take([serialize(registry, "avro", "bytes", value) for value in values])
    assert (project.rows(), project.errors()) == ([{"value": value.hex()} for value in values], {})


def test_a_tombstone_keeps_its_decoded_key(project: Project, registry: ConfluentRegistry) -> None:
    key = serialize(registry, "avro", "string", "k", part="key")
    value = serialize(registry, "avro", record("R", a="int"), {"a": 1})
    project.configure(registry.settings(), format="avro", key_format="avro")
    project.take([Record(value, key), Record(None, key), Record(value)])
    assert project.rows() == [
        {"_key": "k", "a": 1},
        {"_key": "k", "a": None},
        {"_key": None, "a": 1},
    ]
    assert [row["_kafka_tombstone"] for row in project.whole_rows()] == [False, True, False]


def test_a_dead_letter_says_that_the_key_is_at_fault(
    project: Project, registry: ConfluentRegistry
) -> None:
    whole = serialize(registry, "avro", "string", "k")
    project.configure(registry.settings(), format="avro", key_format="avro")
    project.take([Record(whole, key=whole[:-1])])
    assert "key" in project.errors()[0]


def test_bad_headers_are_dead_letters_that_say_why(project: Project, glue: GlueRegistry) -> None:
    schema = record("R", a="int")
    version, body = glue.add(schema), encode(schema, {"a": 1})
    bad = {
        "lacks a schema registry's header": body,
        "another kind of registry": confluent_frame(1, body),
        "does not unpack": glue_frame(version, body, compressed=True)[:-5],
        "is Protobuf": glue_frame(glue.add(TWO_MESSAGES, "PROTOBUF"), b"\1\x08\5"),
    }
    project.configure(glue.settings(), format="avro")
    project.take([*bad.values(), glue_frame(version, body)])
    assert project.rows() == [{"a": 1}]
    for cause, error in zip(bad, project.errors().values(), strict=True):
        assert cause in error
