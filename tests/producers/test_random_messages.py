"""Random nested messages read back as their own libraries read them."""

import pytest

import protobuf_oracle
from avro_oracle import AvroOracle, encode
from project import Project, Row
from random_avro import RandomAvro
from random_protobuf import RandomProtobuf

SEEDS = range(4)


def assert_holds(project: Project, expected: list[Row]) -> None:
    assert project.errors() == {}
    for offset, (row, wanted) in enumerate(zip(project.duckdb_rows(), expected, strict=True)):
        assert row == wanted, f"at offset {offset}"


@pytest.mark.parametrize("seed", SEEDS)
def test_avro_reads_back_as_fastavro_reads_it(project: Project, seed: int) -> None:
    schema, make = RandomAvro(seed).record(depth=3, width=16)
    messages = [encode(schema, make()) for _ in range(40)]
    project.configure_bare_avro(schema)
    project.take(messages)
    assert_holds(project, list(map(AvroOracle(schema).row, messages)))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("syntax", ["proto2", "proto3"])
def test_protobuf_reads_back_as_google_reads_it(project: Project, syntax: str, seed: int) -> None:
    random = RandomProtobuf(seed, is_proto2=syntax == "proto2")
    text = random.file(depth=3, width=20)
    of = protobuf_oracle.message_class(text)
    messages = [random.fill(of()).SerializeToString(deterministic=True) for _ in range(40)]
    # Two messages in a row are one, merged.
    messages += [messages[index] + messages[index + 1] for index in range(20)]
    project.configure_bare_protobuf(text)
    project.take(messages)
    assert_holds(project, [protobuf_oracle.row(of.FromString(message)) for message in messages])
