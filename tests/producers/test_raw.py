"""Values that are kept as they came."""

from project import Project, Record

VALUES = [b'{"a": 1}', b"", "雪\0".encode(), b"\0\0\0\0\1framed", b"2024-01-31"]


def test_raw_values_are_bytes(project: Project) -> None:
    project.configure(format="raw")
    project.take([*VALUES, b"\xff", None])
    assert project.types() == {"value": "binary"}
    assert [row["value"] for row in project.only_rows()] == [*map(bytes.hex, VALUES), "ff", None]


def test_raw_values_may_be_declared_as_text(project: Project) -> None:
    project.configure(format="raw", columns={"value": "string"})
    project.take([*VALUES, b"\xff"])
    texts = [{"value": value.decode()} for value in VALUES]
    assert project.only_rows() == [*texts, {"value": None, "_rescued": {"value": "/w=="}}]


def test_a_text_key_is_a_string_column(project: Project) -> None:
    project.configure(format="raw", key_format="text")
    project.take([Record(b"\1", key=b"\xff"), Record(b"\2", key="é".encode())])
    assert project.types()["_key"] == "string"
    assert project.only_rows() == [
        {"_key": None, "value": "01", "_rescued": {"_key": "/w=="}},
        {"_key": "é", "value": "02"},
    ]
