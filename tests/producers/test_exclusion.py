"""An excluded value is in no file that Frazil writes."""

from base64 import b64encode

import fastavro
import pyarrow.parquet
import pytest

from avro_oracle import array, encode, mapping, record
from expected import JsonText
from project import Project
from protobuf_oracle import PROTO3, message_class

SECRET = "hushhushhush"


def assert_is_in_no_file(project: Project) -> None:
    files = [path for path in project.database.parent.rglob("*") if path.is_file()]
    assert any(path.suffix == ".parquet" for path in files)
    # Base64 spells it in three ways, depending on what comes before.
    spellings = [SECRET, *(b64encode(SECRET[n : n + 9].encode()).decode() for n in range(3))]
    for path in files:
        content = repr(path.read_bytes())
        if path.suffix == ".parquet":
            content += repr(pyarrow.parquet.read_table(path).to_pylist())
        elif path.suffix == ".avro":
            with path.open("rb") as file:
                content += repr(list(fastavro.reader(file)))
        assert not [spelling for spelling in spellings if spelling in content], path


def test_avro_fields_at_any_depth(project: Project) -> None:
    schema = record(
        "R",
        pin="string",
        user=record("User", name="string", pin="string"),
        users=array("User"),
        either=["int", "User"],
        labels=mapping("string"),
        next=["null", "R"],
    )
    user, kept = {"name": "ann", "pin": SECRET}, {"name": "ann"}
    labels = {"a": "b", "pin": SECRET}
    datum = {"pin": SECRET, "user": user, "users": [user], "either": user, "labels": labels}
    paths = ["pin", "user.pin", "users.pin", "either.pin", "labels.pin"]
    project.configure_bare_avro(schema, exclude=[*paths, *(f"next.{path}" for path in paths)])
    good = encode(schema, {**datum, "next": {**datum, "next": None}})
    project.take([good, good[:-1]])

    assert_is_in_no_file(project)
    [row] = project.rows()
    assert SECRET not in row.pop("next")
    either = {"int": None, "User": kept}
    assert row == {"user": kept, "users": [kept], "either": either, "labels": {"a": "b"}}
    assert [letter["value"] for letter in project.dead_letters()] == [None]


@pytest.mark.parametrize(
    "settings",
    [{}, {"columns": {"either": "string"}}, {"max_columns": 1}],
    ids=["as columns", "as text", "rescued"],
)
def test_a_path_through_the_branch_of_a_union(
    project: Project, settings: dict[str, object]
) -> None:
    schema = record("R", a="int", either=["int", record("User", name="string", pin="string")])
    project.configure_bare_avro(schema, exclude="either.User.pin", **settings)
    project.take([encode(schema, {"a": 1, "either": {"name": "ann", "pin": SECRET}})])
    assert "ann" in repr(project.only_rows())
    assert_is_in_no_file(project)


def test_protobuf_fields_at_any_depth(project: Project) -> None:
    text = f"""{PROTO3}import "google/protobuf/struct.proto";
        message M {{ string pin = 1; repeated User users = 2; map<string, User> by_name = 3;
            google.protobuf.Struct any = 4; }}
        message User {{ string name = 1; string pin = 2; }}"""
    user, kept = {"name": "ann", "pin": SECRET}, {"name": "ann"}
    message = message_class(text)(pin=SECRET, users=[user], by_name={"ann": user}, any=user)
    good = message.SerializeToString()
    project.configure_bare_protobuf(
        text, exclude=["pin", "users.pin", "by_name.ann.pin", "any.pin"]
    )
    project.take([good, good[:-1]])

    assert_is_in_no_file(project)
    [row] = project.rows()
    assert (row["users"], row["any"], row["by_name"]["ann"]["name"]) == (
        [kept],
        JsonText(kept),
        "ann",
    )
    assert list(project.errors()) == [1]


@pytest.mark.parametrize("field", ["user", "next"], ids=["in a struct", "in JSON text"])
def test_an_unknown_protobuf_field_may_be_the_excluded_one(project: Project, field: str) -> None:
    text = f"""{PROTO3}message M {{ User user = 1; M next = 2; }}
        message User {{ string name = 1; }}"""
    newer = message_class(text.replace("name = 1;", "name = 1; string pin = 2;"))
    user = {"name": "ann", "pin": SECRET}
    message = newer(user=user) if field == "user" else newer(next={"user": user})
    project.configure_bare_protobuf(text, exclude=["user.pin", "next.user.pin"])
    project.take([message.SerializeToString()])
    assert_is_in_no_file(project)


def test_a_field_of_a_maps_values_that_gets_no_column_is_not_rescued(project: Project) -> None:
    schema = record("R", users=mapping(record("User", name="string", pin="string")))
    project.configure_bare_avro(schema, exclude="users.pin")
    project.take([encode(schema, {"users": {"ann": {"name": "ann", "pin": SECRET}}})])
    assert project.types() == {"users": ("string", {"name": "string"})}
    assert_is_in_no_file(project)


def test_a_path_into_a_map_leaves_its_other_values_alone(project: Project) -> None:
    schema = record("R", m=mapping("double"))
    project.configure_bare_avro(schema, exclude="m.pin")
    project.take([encode(schema, {"m": {"pin": 1.0, "limit": float("inf")}})])
    assert project.only_rows() == [{"m": {"limit": "Infinity"}}]
