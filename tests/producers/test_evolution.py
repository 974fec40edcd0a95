"""The table follows the writers' schemas."""

from decimal import Decimal

import pytest
from pyiceberg.schema import Schema
from pyiceberg.types import IntegerType, ListType, NestedField, StructType

from avro_oracle import array, decimal, encode, record
from confluent_registry import ConfluentRegistry
from framing import confluent_frame
from project import TABLE, Project
from protobuf_oracle import PROTO3, message_class


@pytest.fixture(autouse=True)
def avro_pipeline(project: Project, registry: ConfluentRegistry) -> None:
    project.configure(registry.settings(), format="avro")


def framed(registry: ConfluentRegistry, schema: object, **datum: object) -> bytes:
    return confluent_frame(registry.add(schema), encode(schema, datum))


def test_each_message_of_a_batch_is_read_by_its_own_schema(
    project: Project, registry: ConfluentRegistry
) -> None:
    v1 = record("R", a={"type": "enum", "name": "E", "symbols": ["A", "C"]})
    v2 = record("R", a={"type": "enum", "name": "E", "symbols": ["A", "B", "C"]}, b=["null", "int"])
    old, new = framed(registry, v1, a="C"), framed(registry, v2, a="B", b=1)
    project.take([old, new, old])
    assert project.only_rows() == [{"a": "C", "b": None}, {"a": "B", "b": 1}, {"a": "C", "b": None}]


@pytest.mark.parametrize("order", [1, -1], ids=["narrow first", "wide first"])
def test_versions_in_the_first_batch_give_the_widest_types(
    project: Project, registry: ConfluentRegistry, order: int
) -> None:
    v1 = record("R", n="int", x="float", d=decimal(4, 2), s=record("S", a="int"))
    v2 = record("R", n="long", x="double", d=decimal(9, 2), s=record("S", a="long", b="int"))
    narrow = framed(registry, v1, n=1, x=0.5, d=Decimal("1.00"), s={"a": 1})
    wide = framed(registry, v2, n=2**40, x=0.1, d=Decimal("1234567.89"), s={"a": 2**40, "b": 2})
    project.take([narrow, wide][::order])
    assert project.only_rows()[::order] == [
        {"n": 1, "x": 0.5, "d": "1.00", "s": {"a": 1, "b": None}},
        {"n": 2**40, "x": 0.1, "d": "1234567.89", "s": {"a": 2**40, "b": 2}},
    ]


def test_a_field_that_becomes_a_union_keeps_text_apart_from_numbers(
    project: Project, registry: ConfluentRegistry
) -> None:
    project.take([framed(registry, record("R", u="long"), u=1)])
    union = record("R", u=["long", "string"])
    project.take([framed(registry, union, u=7), framed(registry, union, u="7")])
    assert project.only_rows() == [{"u": 1}, {"u": 7}, {"u": None, "_rescued": {"u": "7"}}]


def test_a_union_gains_a_member_for_a_new_branch(
    project: Project, registry: ConfluentRegistry
) -> None:
    project.take([framed(registry, record("R", u=["long", "string"]), u=1)])
    project.take([framed(registry, record("R", u=["boolean", "long", "string"]), u=True)])
    assert [row["u"] for row in project.only_rows()] == [
        {"long": 1, "string": None, "boolean": None},
        {"long": None, "string": None, "boolean": True},
    ]


def test_a_change_that_iceberg_cannot_follow_loses_no_value(
    project: Project, registry: ConfluentRegistry
) -> None:
    project.take([framed(registry, record("R", d=decimal(4, 2), a="int"), d=Decimal("1.50"), a=1)])
    v2 = record("R", d=decimal(6, 3), a=array("int"))
    project.take([framed(registry, v2, d=Decimal("1.125"), a=[2])])
    assert project.only_rows() == [
        {"d": "1.50", "a": 1},
        {"d": None, "a": None, "_rescued": {"d": 1.125, "a": [2]}},
    ]


def test_required_columns_of_an_existing_table_become_optional(
    project: Project, registry: ConfluentRegistry
) -> None:
    schema = Schema(
        NestedField(1, "kept", IntegerType(), required=True),
        NestedField(2, "a", IntegerType(), required=True),
        NestedField(3, "s", StructType(NestedField(5, "b", IntegerType(), required=True))),
        NestedField(4, "l", ListType(6, IntegerType(), element_required=True)),
    )
    with project.catalog() as catalog:
        catalog.create_namespace("n")
        catalog.create_table(TABLE, schema)
    old, new = {"a": 1, "s": {"b": 2}, "l": [3]}, {"a": None, "s": {"b": None}, "l": [None]}
    for of, datum in (("int", old), (["null", "long"], new)):
        written = record("R", kept="int", a=of, s=record("S", b=of), l=array(of))
        project.take([framed(registry, written, kept=0, **datum)])

    assert project.only_rows() == [{"kept": 0, **old}, {"kept": 0, **new}]
    with project.catalog() as catalog:
        after = catalog.load_table(TABLE).schema()
    names = ("kept", "a", "s.b", "l.element")
    assert [name for name in names if after.find_field(name).required] == ["kept"]


def test_messages_in_lists_and_maps_gain_fields(
    project: Project, registry: ConfluentRegistry
) -> None:
    project.configure(registry.settings(), format="protobuf")
    outer = PROTO3 + "message M { repeated Item list = 1; map<string, Item> map = 2; }"
    for fields, item in (("", {"a": 1}), ("string b = 2;", {"a": 2, "b": "x"})):
        text = f"{outer} message Item {{ int32 a = 1; {fields} }}"
        body = message_class(text)(list=[item], map={"k": item}).SerializeToString()
        project.take([confluent_frame(registry.add(text, "PROTOBUF"), b"\0" + body)])
    items = [{"a": 1, "b": None}, {"a": 2, "b": "x"}]
    assert project.only_rows() == [{"list": [item], "map": {"k": item}} for item in items]
