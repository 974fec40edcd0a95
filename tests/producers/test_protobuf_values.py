"""The columns that Protobuf's types give, and the values in them."""

from expected import JsonText
from project import Project
from protobuf_oracle import PROTO2, PROTO3, message_class, row


def test_unset_is_null_only_where_the_field_has_presence(project: Project) -> None:
    fields = "optional int32 a = 1; int32 b = 2; oneof k { bool c = 3; string d = 4; }"
    project.configure_bare_protobuf(f"{PROTO3}message M {{ {fields} }}")
    project.take([bytes.fromhex("1800"), b""])
    assert project.only_rows() == [
        {"a": None, "b": 0, "c": False, "d": None},
        {"a": None, "b": 0, "c": None, "d": None},
    ]


def test_unsigned_numbers_keep_their_maxima(project: Project) -> None:
    text = PROTO3 + "message M { uint32 a = 1; uint64 b = 2; }"
    project.configure_bare_protobuf(text)
    project.take([message_class(text)(a=2**32 - 1, b=2**64 - 1).SerializeToString()])
    assert project.types() == {"a": "long", "b": "decimal(20, 0)"}
    assert project.only_rows() == [{"a": 4294967295, "b": "18446744073709551615"}]


def test_recursive_empty_and_struct_parts_are_json_text(project: Project) -> None:
    text = f"""{PROTO3}import "google/protobuf/struct.proto";
        message M {{ int32 n = 1; M next = 2; Mark mark = 3; google.protobuf.Struct any = 4; }}
        message Mark {{}}"""
    of, free = message_class(text), {"a": [1.5, None, {"b": True}]}
    messages = [of(n=1, next={"n": 2, "next": {"n": 3}}, any=free), of(next={}, mark={}, any={})]
    project.configure_bare_protobuf(text)
    project.take([message.SerializeToString() for message in [*messages, of(n=4)]])
    assert project.only_rows() == [
        {"n": 1, "next": JsonText({"n": 2, "next": {"n": 3}}), "mark": None, "any": JsonText(free)},
        {"n": 0, "next": JsonText({"n": 0}), "mark": JsonText({}), "any": JsonText({})},
        {"n": 4, "next": None, "mark": None, "any": None},
    ]


def test_unknown_fields_are_rescued_under_their_number(project: Project) -> None:
    newer = "message M { I i = 1; int32 b = 2; } message I { int32 a = 1; bytes c = 9; }"
    message = message_class(PROTO3 + newer)(i={"a": 1, "c": b"hi"}, b=7)
    project.configure_bare_protobuf(PROTO3 + "message M { I i = 1; } message I { int32 a = 1; }")
    project.take([message.SerializeToString()])
    assert project.only_rows() == [{"i": {"a": 1}, "_rescued": {"i.9": "aGk=", "2": 7}}]


def test_an_enum_is_its_name_or_else_its_number(project: Project) -> None:
    project.configure_bare_protobuf(PROTO3 + "message M { E e = 1; } enum E { A = 0; B = 1; }")
    project.take([bytes.fromhex(message) for message in ("0800", "0801", "0805")])
    assert project.only_rows() == [{"e": "A"}, {"e": "B"}, {"e": "5"}]


def test_nanoseconds_that_the_column_loses_are_rescued(project: Project) -> None:
    text = f"""{PROTO3}import "google/protobuf/timestamp.proto";
        message M {{ google.protobuf.Timestamp at = 1; }}"""
    project.configure_bare_protobuf(text)
    project.take([message_class(text)(at={"seconds": 1, "nanos": 2001}).SerializeToString()])
    assert project.only_rows() == [
        {"at": "1970-01-01T00:00:01.000002Z", "_rescued": {"at": "1970-01-01T00:00:01.000002001Z"}}
    ]


def test_a_list_may_come_packed_unpacked_and_in_pieces(project: Project) -> None:
    text = PROTO2 + "message M { repeated int32 a = 1; optional int32 b = 2; }"
    messages = [bytes.fromhex(m) for m in ("0801 0802", "0a020102", "0801 0a020203 1009 0804")]
    project.configure_bare_protobuf(text)
    project.take(messages)
    assert project.only_rows() == [row(message_class(text).FromString(m)) for m in messages]


def test_the_last_entry_for_a_map_key_wins(project: Project) -> None:
    text = PROTO3 + "message M { map<string, int32> m = 1; }"
    of = message_class(text)
    message = of(m={"k": 1}).SerializeToString() + of(m={"k": 2}).SerializeToString()
    project.configure_bare_protobuf(text)
    project.take([message])
    assert project.only_rows()[0]["m"] == row(of.FromString(message))["m"] == {"k": 2}


def test_merging_keeps_unknown_fields(project: Project) -> None:
    project.configure_bare_protobuf(PROTO3 + "message M { int32 a = 1; double d = 2; }")
    project.take([bytes.fromhex("0801 11 0000000000000080 1807 0802")])
    [merged] = project.only_rows()
    assert merged == {"a": 2, "d": 0.0, "_rescued": {"3": 7}}


def test_a_file_of_an_edition_is_refused_as_such(project: Project) -> None:
    project.configure_bare_protobuf('edition = "2023"; message M { int32 a = 1; }')
    assert "edition" in project.fail("check")


def test_broken_messages_are_dead_letters_between_right_rows(project: Project) -> None:
    project.configure_bare_protobuf(PROTO3 + "message M { repeated int32 a = 1; string s = 2; }")
    good = bytes.fromhex("0a020102 120178")
    bad = [good[:-1], good[:3], good + b"\0", good[:-1] + b"\xff", good + b"\x1b"]
    project.take([good, *(message for broken in bad for message in (broken, good))])
    assert project.rows() == [{"a": [1, 2], "s": "x"}] * (len(bad) + 1)
    assert [letter["value"] for letter in project.dead_letters()] == [each.hex() for each in bad]
    assert all("invalid Protobuf" in error for error in project.errors().values())
