"""Events in which Lambda's own registry integration has taken off the headers."""

from avro_oracle import encode, record
from confluent_registry import ConfluentRegistry
from framing import confluent_frame
from glue_registry import GlueRegistry
from project import Project, Record
from protobuf_oracle import TWO_MESSAGES


def test_source_protobuf_keeps_confluents_index(
    project: Project, registry: ConfluentRegistry
) -> None:
    named = ("PROTOBUF", registry.add(TWO_MESSAGES, "PROTOBUF"))
    project.configure(registry.settings(through_lambda="source"), format="protobuf")
    project.take([Record(bytes.fromhex("0202 0805"), value_schema=named)])
    assert project.only_rows() == [{"a": 5}]


def test_source_protobuf_keeps_glues_index(project: Project, glue: GlueRegistry) -> None:
    named = ("PROTOBUF", glue.add(TWO_MESSAGES, "PROTOBUF"))
    project.configure(glue.settings(through_lambda="source"), format="protobuf")
    project.take([Record(bytes.fromhex("01 0805"), value_schema=named)])
    assert project.only_rows() == [{"a": 5}]


def test_source_avro_is_not_mistaken_for_a_header(
    project: Project, registry: ConfluentRegistry
) -> None:
    schema, datum = record("R", a="int", s="string"), {"a": 0, "s": "long enough"}
    value, key = ("AVRO", registry.add(schema)), ("AVRO", registry.add("long"))
    body = encode(schema, datum)
    project.configure(registry.settings(through_lambda="source"), format="avro", key_format="avro")
    project.take(
        [Record(body, b"\x0e", value, key), Record(body, confluent_frame(2, b"\2"), value)]
    )
    assert project.only_rows() == [{"_key": 7, **datum}, {"_key": 1, **datum}]


def test_json_needs_no_call_to_the_registry(project: Project, registry: ConfluentRegistry) -> None:
    project.configure(registry.settings(through_lambda="json"), format="avro", key_format="avro")
    project.take([Record(b'{"a":5,"b":{"c":[1]}}', b'"k"', ("AVRO", 1), ("AVRO", 2)), None])
    assert project.only_rows() == [
        {"_key": "k", "a": 5, "b": {"c": [1]}},
        {"_key": None, "a": None, "b": None},
    ]
    assert registry.calls == []


def test_a_dead_letter_without_its_header_can_be_redriven(
    project: Project, registry: ConfluentRegistry
) -> None:
    known = registry.add(record("R", a="int"))
    project.configure(registry.settings(through_lambda="source"), format="avro")
    project.take([Record(b"\2", None, ("AVRO", known)), Record(b"\4", None, ("AVRO", known + 1))])
    assert list(project.errors()) == [1]

    registry.add(record("R", a="long"))
    project.succeed("redrive")
    project.succeed("commit")
    assert project.rows() == [{"a": 1}, {"a": 2}]
