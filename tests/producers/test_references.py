"""Schemas that use others, from a registry or from files."""

import json

from avro_oracle import encode, record
from confluent_registry import ConfluentRegistry
from confluent_serializers import serialize
from framing import confluent_frame
from project import Project, Record
from protobuf_oracle import PROTO3, message_class, row

IMPORTS = {
    "geo/city.proto": PROTO3 + "package geo; message City { string name = 1; }",
    "geo/place.proto": PROTO3
    + 'package geo; import "geo/city.proto"; message Place { City city = 1; }',
}
MAIN = f"""{PROTO3}import "google/protobuf/timestamp.proto"; import "geo/place.proto";
    message M {{ google.protobuf.Timestamp at = 1; geo.Place place = 2; }}"""
MESSAGE = message_class(MAIN, imports=IMPORTS)(at={"seconds": 9}, place={"city": {"name": "Oslo"}})


def test_protobuf_references_are_read_at_their_pinned_versions(
    project: Project, registry: ConfluentRegistry
) -> None:
    city, place = IMPORTS.values()
    registry.add(city, "PROTOBUF", "geo/city.proto")
    registry.add(city.replace("name", "renamed"), "PROTOBUF", "geo/city.proto")
    registry.add(place, "PROTOBUF", "place", {"geo/city.proto": ("geo/city.proto", 1)})
    registry.add(place, "PROTOBUF", "place", {"geo/city.proto": ("geo/city.proto", 2)})
    number = registry.add(MAIN, "PROTOBUF", references={"geo/place.proto": ("place", 1)})
    project.configure(registry.settings(), format="protobuf")
    project.take([confluent_frame(number, b"\0" + MESSAGE.SerializeToString())])
    assert project.only_rows() == [row(MESSAGE)]


def test_references_as_confluents_serializer_registers_them(
    project: Project, registry: ConfluentRegistry
) -> None:
    project.configure(registry.settings(), format="protobuf")
    project.take([serialize(registry, "protobuf", None, MESSAGE)])
    assert project.only_rows() == [row(MESSAGE)]


def test_avro_references_may_be_shared_and_softly_deleted(
    project: Project, registry: ConfluentRegistry
) -> None:
    city = record("geo.City", name="string")
    registry.add(city, subject="city")
    registry.add(record("geo.City", code="int"), subject="city")
    registry.add(record("geo.Place", city="City"), "AVRO", "place", {"geo.City": ("city", 1)})
    registry.soft_deleted.add("city")
    references = {"geo.Place": ("place", 1), "geo.City": ("city", 1)}
    number = registry.add(record("R", home="geo.City", to="geo.Place"), references=references)

    datum = {"home": {"name": "Oslo"}, "to": {"city": {"name": "Rome"}}}
    body = encode(record("R", home=city, to=record("geo.Place", city="City")), datum)
    project.configure(registry.settings(), format="avro")
    project.take([confluent_frame(number, body)])
    assert project.only_rows() == [datum]


def test_imports_are_found_beside_a_proto_file(project: Project) -> None:
    for name, text in {**IMPORTS, "main.proto": MAIN}.items():
        project.write(f"schemas/{name}", text)
    project.configure(format="protobuf", schema_file="schemas/main.proto", framing=False)
    project.take([MESSAGE.SerializeToString()])
    assert project.only_rows() == [row(MESSAGE)]


def test_a_missing_import_is_named(project: Project) -> None:
    project.configure_bare_protobuf(MAIN)
    assert "geo/place.proto" in project.fail("check")


def test_settings_choose_the_messages_of_a_proto_file(project: Project) -> None:
    text = "package p; message A {} message K { int32 k = 1; } message V { int32 v = 1; }"
    key = {"key_format": "protobuf", "key_schema_file": "value.proto", "key_message": "K"}
    project.configure_bare_protobuf(PROTO3 + text, message="p.V", **key)
    project.take([Record(b"\x08\2", key=b"\x08\1")])
    assert project.only_rows() == [{"_key": {"k": 1}, "v": 2}]


def test_an_avsc_file_reads_framed_messages_without_a_registry(project: Project) -> None:
    schema = record("R", a="int")
    project.configure(format="avro", schema_file=project.write("r.avsc", json.dumps(schema)))
    project.take([confluent_frame(12, encode(schema, {"a": 1}))])
    assert project.only_rows() == [{"a": 1}]
