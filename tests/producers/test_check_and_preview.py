"""`frazil check --live` and `frazil preview` on pipelines with schemas."""

from pathlib import Path

import pytest

from avro_oracle import encode, record
from confluent_registry import ConfluentRegistry
from framing import confluent_frame
from glue_registry import GlueRegistry
from kafka_topic import Topic
from project import Project, Record
from protobuf_oracle import message_class
from random_avro import RandomAvro
from random_protobuf import RandomProtobuf


def files(project: Project) -> dict[Path, bytes | None]:
    return {p: p.read_bytes() if p.is_file() else None for p in project.folder.rglob("*")}


def registry_line(output: str) -> str:
    [line] = [line for line in output.splitlines() if " registry: " in line]
    return line


def test_check_tries_the_registrys_login(project: Project, registry: ConfluentRegistry) -> None:
    registry.required_authorization = "Bearer right"
    project.configure(registry.settings(token_env="TOKEN"), Topic().name, format="avro")
    project.environment["TOKEN"] = "right"
    assert registry_line(project.succeed("check", "--live")).startswith("ok")
    project.environment["TOKEN"] = "wrong"
    assert "401" in registry_line(project.fail("check", "--live"))


def test_check_fails_a_url_that_is_no_registry(
    project: Project, registry: ConfluentRegistry
) -> None:
    project.configure({"url": f"{registry.url}/wrong"}, Topic().name, format="avro")
    assert "404" in registry_line(project.fail("check", "--live"))


def test_check_passes_a_glue_registry(project: Project, glue: GlueRegistry) -> None:
    project.configure(glue.settings(), Topic().name, format="avro")
    assert registry_line(project.succeed("check", "--live")).startswith("ok")


def test_preview_of_a_topic_shows_rows_and_dead_letters_and_writes_nothing(
    project: Project, registry: ConfluentRegistry
) -> None:
    topic, v1, v2 = Topic(), record("R", a="int"), record("R", a="long", b="string")
    project.configure(registry.settings(), topic.name, format="avro")
    first = confluent_frame(registry.add(v1), encode(v1, {"a": 41}))
    topic.send([Record(first), Record(first[:-1])])
    before, shown = files(project), project.succeed("preview")
    assert files(project) == before
    assert '"a" = "int"' in shown and '"a":41' in shown and "offset 1: " in shown

    project.succeed("run", "--until-end")
    topic.send([Record(confluent_frame(registry.add(v2), encode(v2, {"a": 42, "b": "x"})))])
    before, shown = files(project), project.succeed("preview")
    assert files(project) == before
    assert '"a" = "long"  # changed' in shown and '"b" = "string"  # new' in shown


@pytest.mark.parametrize("format", ["avro", "protobuf"])
def test_previews_block_pastes_back_and_changes_nothing(tmp_path: Path, format: str) -> None:
    inferred, declared = Project(tmp_path / "inferred"), Project(tmp_path / "declared")
    if format == "avro":
        schema, make = RandomAvro(seed=7).record(depth=2, width=30)
        messages = [encode(schema, make()) for _ in range(10)]
        key = {"key_format": "avro", "key_schema_file": "value.avsc"}
        for project in (inferred, declared):
            project.configure_bare_avro(schema, **key)
    else:
        random = RandomProtobuf(seed=7, is_proto2=False)
        text = random.file(depth=2, width=30)
        of = message_class(text)
        messages = [random.fill(of()).SerializeToString() for _ in range(10)]
        for project in (inferred, declared):
            project.configure_bare_protobuf(text, key_format="text")
    records = [Record(message, messages[0] if format == "avro" else b"k") for message in messages]

    event = inferred.event(records)
    with (declared.folder / "frazil.toml").open("a") as config:
        config.write(inferred.succeed("preview", "--event", event))
    inferred.take_events(event)
    declared.take(records)
    assert declared.types() == inferred.types()
    assert declared.only_rows() == inferred.only_rows()
