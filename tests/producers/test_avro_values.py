"""The columns that Avro's types give, and the values in them."""

from decimal import Decimal
from uuid import UUID

import pytest

from avro_oracle import array, decimal, encode, logical, mapping, record
from expected import JsonText
from project import Project
from spark_reader import SparkReader


def test_timestamps_have_a_zone_unless_they_are_local(project: Project) -> None:
    schema = record(
        "R",
        at=["null", logical("long", "timestamp-millis")],
        local=logical("long", "local-timestamp-millis"),
    )
    project.configure_bare_avro(schema)
    project.take([encode(schema, {"at": 1700000000123, "local": 1700000000123})])
    assert project.types() == {"at": "timestamptz", "local": "timestamp"}
    moment = "2023-11-14T22:13:20.123000"
    assert project.only_rows() == [{"at": f"{moment}Z", "local": moment}]


def test_nanoseconds_that_the_column_loses_are_rescued(project: Project) -> None:
    schema = record("R", at=logical("long", "timestamp-nanos"))
    project.configure_bare_avro(schema)
    project.take([encode(schema, {"at": nanos}) for nanos in (2000, 2001, -1)])
    assert project.only_rows() == [
        {"at": "1970-01-01T00:00:00.000002Z"},
        {"at": "1970-01-01T00:00:00.000002Z", "_rescued": {"at": "1970-01-01T00:00:00.000002001Z"}},
        {"at": "1969-12-31T23:59:59.999999Z", "_rescued": {"at": "1969-12-31T23:59:59.999999999Z"}},
    ]


def test_a_timestamp_past_the_calendar_is_rescued(project: Project) -> None:
    schema = record("R", at=logical("long", "timestamp-millis"))
    project.configure_bare_avro(schema)
    project.take([encode(schema, {"at": 2**63 - 1})])
    [row] = project.only_rows()
    assert row["at"] is None
    assert str(2**63 - 1) in row["_rescued"]["at"]


def test_the_branches_of_a_union_stay_distinct(project: Project) -> None:
    project.configure_bare_avro(record("R", u=["null", "long", "string"]))
    project.take([bytes.fromhex(message) for message in ("00", "020e", "040237")])
    assert project.only_rows() == [
        {"u": None},
        {"u": {"long": 7, "string": None}},
        {"u": {"long": None, "string": "7"}},
    ]


def test_types_that_some_engine_lacks_are_text_or_binary(
    project: Project, spark: SparkReader
) -> None:
    uuid, large = UUID("fe7bc30b-4ce8-4c5e-b67c-2234a2d38e66"), "-" + "9" * 40 + ".01"
    schema = record(
        "R",
        text_id=logical("string", "uuid"),
        fixed_id={"type": "fixed", "name": "Id", "size": 16, "logicalType": "uuid"},
        time=logical("long", "time-micros"),
        large=decimal(42, 2),
        fixed={"type": "fixed", "name": "Two", "size": 2},
    )
    datum = {"text_id": uuid, "fixed_id": uuid.bytes, "time": 3_600_000_001, "fixed": b"\0\xff"}
    project.configure_bare_avro(schema)
    project.take([encode(schema, datum | {"large": Decimal(large)})])
    texts = {"text_id": str(uuid), "fixed_id": str(uuid), "time": "01:00:00.000001", "large": large}
    assert project.types() == dict.fromkeys(texts, "string") | {"fixed": "binary"}
    assert project.only_rows() == spark.rows(project) == [texts | {"fixed": "00ff"}]


def test_recursive_and_empty_records_are_json_text(project: Project) -> None:
    schema = record("Node", n="int", next=["null", "Node"], mark=["null", record("Empty")])
    tail = {"n": 2, "next": {"n": 3, "next": None, "mark": {}}, "mark": None}
    project.configure_bare_avro(schema)
    first, last = {"n": 1, "next": tail, "mark": {}}, {"n": 4, "next": None, "mark": None}
    project.take([encode(schema, first), encode(schema, last)])
    assert project.only_rows() == [{"n": 1, "next": JsonText(tail), "mark": JsonText({})}, last]


def test_branches_stay_distinct_in_json_text(project: Project) -> None:
    choice = [record("Credit", amount="int"), record("Debit", amount="int")]
    schema = record("Node", entry=choice, next=["null", "Node"])
    project.configure_bare_avro(schema)
    tails = [{"entry": (name, {"amount": 1}), "next": None} for name in ("Credit", "Debit")]
    project.take([encode(schema, tails[0] | {"next": tail}) for tail in tails])
    credit, debit = project.only_rows()
    assert credit != debit


@pytest.mark.parametrize(
    ("schema", "datum"),
    [("string", "x"), ("long", 7), (array("int"), [1, 2]), (mapping("int"), {"a": 1})],
    ids=["string", "long", "array", "map"],
)
def test_what_is_not_a_record_goes_to_the_column_value(
    project: Project, schema: object, datum: object
) -> None:
    project.configure_bare_avro(schema)
    project.take([encode(schema, datum)])
    assert project.only_rows() == [{"value": datum}]


def test_a_list_may_come_in_blocks_with_sizes(project: Project) -> None:
    project.configure_bare_avro(record("R", a=array("int")))
    project.take([bytes.fromhex("03 04 02 04  02 06  00")])
    assert project.only_rows() == [{"a": [1, 2, 3]}]


def test_fields_named_as_frazils_columns_are_rescued(project: Project) -> None:
    schema = record("R", a="int", _kafka_offset="long", _rescued="string")
    project.configure_bare_avro(schema)
    project.take([encode(schema, {"a": 1, "_kafka_offset": 99, "_rescued": "x"})])
    assert project.only_rows() == [{"a": 1, "_rescued": {"_kafka_offset": 99, "_rescued": "x"}}]
    assert project.whole_rows()[0]["_kafka_offset"] == 0


def test_a_message_cut_anywhere_is_a_dead_letter_between_right_rows(project: Project) -> None:
    schema = record("R", a="long", b=array(record("I", s="string")), c=mapping("double"))
    datum = {"a": 300, "b": [{"s": "x"}, {"s": "yz"}], "c": {"k": 1.5}}
    good = encode(schema, datum)
    bad = [good[:size] for size in range(len(good))] + [good + b"\0"]
    project.configure_bare_avro(schema)
    project.take([good, *(message for cut in bad for message in (cut, good))])
    assert project.rows() == [datum] * (len(bad) + 1)
    assert [row["value"] for row in project.dead_letters()] == [cut.hex() for cut in bad]
    assert all("invalid Avro" in error or "empty" in error for error in project.errors().values())
