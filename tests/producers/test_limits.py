"""A small message that stands for a huge value is a dead letter, and its neighbours land."""

from typing import Any

import pytest

from avro_oracle import array, encode, record
from confluent_registry import ConfluentRegistry
from framing import confluent_frame, glue_frame, varint
from glue_registry import GlueRegistry
from project import Project
from protobuf_oracle import PROTO3


def assert_rejects(project: Project, bad: bytes, good: bytes, cause: str) -> None:
    project.take([good, bad, good])
    assert [row["_kafka_offset"] for row in project.whole_rows()] == [0, 2]
    assert cause in project.errors()[1]


def nested(tags: list[bytes], levels: int) -> bytes:
    """Each field holds the next as its only content."""
    size, heads = 0, []
    for tag in reversed(tags * levels):
        heads.append(tag + varint(size))
        size += len(heads[-1])
    return b"".join(reversed(heads))


def test_deeply_nested_avro(project: Project) -> None:
    project.configure_bare_avro(record("Node", next=["null", "Node"]))
    assert_rejects(project, b"\2" * 100_000 + b"\0", b"\2\0", "nested")


@pytest.mark.parametrize(
    "bad",
    [
        nested([b"\x0a"], 20_000),
        b"\x18\1\x18\1" + nested([b"\x0a"], 20_000),
        nested([b"\x12", *[b"\x0a", b"\x32"] * 10_000], 1),
        b"\x4b" * 20_000 + b"\x4c" * 20_000,
    ],
    ids=["messages", "messages to be merged", "list values", "unknown groups"],
)
def test_deeply_nested_protobuf(project: Project, bad: bytes) -> None:
    project.configure_bare_protobuf(
        f"""{PROTO3}import "google/protobuf/struct.proto";
        message M {{ M next = 1; google.protobuf.ListValue list = 2; int32 a = 3; }}"""
    )
    assert_rejects(project, bad, b"\x18\1", "merged" if bad.startswith(b"\x18") else "nested")


def test_a_zlib_bomb(project: Project, glue: GlueRegistry) -> None:
    schema = record("R", b="bytes")
    version = glue.add(schema)
    good, bad = (glue_frame(version, encode(schema, {"b": bytes(n)}), True) for n in (9, 65 << 20))
    project.configure(glue.settings(), format="avro")
    assert_rejects(project, bad, good, "larger than 64 MiB")


@pytest.mark.parametrize(
    ("items", "settings"),
    [("null", {}), ("null", {"exclude": "a"}), (record("Empty"), {})],
    ids=["nulls", "excluded nulls", "empty records"],
)
def test_an_array_of_a_trillion_items_without_bytes(
    project: Project, items: object, settings: dict[str, object]
) -> None:
    project.configure_bare_avro(record("R", n="int", a=array(items)), **settings)
    assert_rejects(project, b"\2" + varint(2 << 40) + b"\0", b"\2\0", "more values")


def test_a_compressed_message_does_not_earn_more_items_by_its_padding(
    project: Project, glue: GlueRegistry
) -> None:
    # Valid, and far within the 200 values a byte that a small record is allowed.
    version, padding, nulls = glue.add(record("R", b="bytes", a=array("null"))), 1 << 20, 12 << 20
    body = varint(2 * padding) + bytes(padding) + varint(2 * nulls) + b"\0"
    project.configure(glue.settings(), format="avro", exclude=["a", "b"])
    assert_rejects(project, glue_frame(version, body, True), glue_frame(version, b"\0\0"), "values")


def test_a_schema_whose_records_double_forty_times(
    project: Project, registry: ConfluentRegistry
) -> None:
    schema: Any = record("R0", a="null")
    for level in range(1, 41):
        schema = record(f"R{level}", a=schema, b=f"R{level - 1}")
    good = confluent_frame(registry.add(record("R", n="int")), b"\2")
    project.configure(registry.settings(), format="avro")
    assert_rejects(project, confluent_frame(registry.add(schema), b""), good, "more values")
