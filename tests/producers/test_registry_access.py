"""Logging in to a registry, and telling its failures from those of a record."""

import json
from base64 import b64encode
from pathlib import Path
from uuid import uuid4

import pytest

from avro_oracle import encode, record
from confluent_registry import ConfluentRegistry
from environment import setting
from framing import confluent_frame, glue_frame
from glue_registry import GlueRegistry
from project import Project
from server import Reply

SCHEMA = record("R", a="int")
BODY = encode(SCHEMA, {"a": 1})
UNKNOWN = confluent_frame(404, BODY)
SECRET = "open:sesame/é"
BASIC = "Basic " + b64encode(f"ann:{SECRET}".encode()).decode()


def assert_took_nothing(project: Project) -> None:
    project.succeed("commit")
    assert (project.rows(), project.errors()) == ([], {})


@pytest.mark.parametrize(
    ("settings", "secret", "header"),
    [
        ({"username": "ann", "password_env": "SECRET"}, SECRET, BASIC),
        ({"credentials_env": "SECRET"}, json.dumps({"username": "ann", "password": SECRET}), BASIC),
        ({"token_env": "SECRET"}, "sesame", "Bearer sesame"),
    ],
    ids=["password", "credentials", "token"],
)
def test_only_the_right_secret_gets_in(
    project: Project,
    registry: ConfluentRegistry,
    settings: dict[str, str],
    secret: str,
    header: str,
) -> None:
    registry.required_authorization = header
    project.configure(registry.settings(**settings), format="avro")
    event = project.event([confluent_frame(registry.add(SCHEMA), BODY)])

    project.environment["SECRET"] = secret.replace("sesame", "barley")
    refusal = project.fail("ingest", event)
    assert "401" in refusal and "barley" not in refusal
    assert_took_nothing(project)

    project.environment["SECRET"] = secret
    project.take_events(event)
    assert project.only_rows() == [{"a": 1}]


def test_a_private_authority_is_trusted_only_when_named(project: Project) -> None:
    certificates = Path(setting("FRAZIL_TEST_CERTIFICATES"))
    with ConfluentRegistry(certificates) as registry:
        event = project.event([confluent_frame(registry.add(SCHEMA), BODY)])
        project.configure(registry.settings(), format="avro")
        assert "certificate" in project.fail("ingest", event)
        assert registry.calls == []

        root = project.write("ca.pem", (certificates / "ca.pem").read_text())
        project.configure(registry.settings(root_ca_file=root), format="avro")
        project.take_events(event)
    assert project.only_rows() == [{"a": 1}]


def test_a_warm_process_fetches_each_id_once(project: Project, registry: ConfluentRegistry) -> None:
    ids = [registry.add(SCHEMA), registry.add(record("Renamed", a="int"))]
    messages = [confluent_frame(number, BODY) for number in ids * 3]
    project.configure(registry.settings(), format="avro")
    project.take_events(*(project.event(messages) for _ in range(3)))
    assert project.only_rows() == [{"a": 1}] * 18
    assert sorted(call.path for call in registry.calls) == [["schemas", "ids", str(n)] for n in ids]


@pytest.mark.parametrize(
    "reply",
    [
        (503, {"error_code": 50003, "message": "Error while forwarding the request"}),
        (403, {"error_code": 40301, "message": "User is denied operation Read"}),
        (404, {"error_code": 404, "message": "HTTP 404 Not Found"}),
        (200, {"page": "Sign in"}),
    ],
    ids=["down", "denied", "wrong path", "not a registry"],
)
def test_a_failing_registry_holds_the_batch_back(
    project: Project, registry: ConfluentRegistry, reply: Reply
) -> None:
    message = confluent_frame(registry.add(SCHEMA), BODY)
    project.configure(registry.settings(), format="avro")
    project.take([message])

    registry.fixed_reply, event = reply, project.event([message])
    assert registry.url in project.fail("ingest", event)
    registry.fixed_reply = None
    project.take_events(event)
    assert project.only_rows() == [{"a": 1}] * 2


def test_denied_access_to_glue_holds_the_batch_back(project: Project, glue: GlueRegistry) -> None:
    message = glue_frame(glue.add(SCHEMA), BODY)
    project.configure(glue.settings(), format="avro")
    project.take([message])

    event = project.event([message])
    glue.fixed_reply = (400, {"__type": "AccessDeniedException", "Message": "No"})
    assert "AccessDenied" in project.fail("ingest", event)
    glue.fixed_reply = None
    project.take_events(event)
    assert project.only_rows() == [{"a": 1}] * 2


def test_an_unknown_id_beside_a_known_one_is_a_dead_letter(
    project: Project, registry: ConfluentRegistry
) -> None:
    project.configure(registry.settings(), format="avro")
    known = confluent_frame(registry.add(SCHEMA), BODY)
    project.take([UNKNOWN, known, confluent_frame(2**32 - 1, BODY)])
    assert project.rows() == [{"a": 1}]
    assert project.errors() == {
        0: "the registry has no schema 404",
        2: "the registry has no schema 4294967295",
    }


def test_an_unknown_id_fails_until_any_process_has_resolved_one(
    project: Project, registry: ConfluentRegistry
) -> None:
    project.configure(registry.settings(), format="avro")
    event = project.event([UNKNOWN])
    for _ in range(2):
        assert "no schema 404" in project.fail("ingest", event)
    assert_took_nothing(project)

    project.succeed("ingest", project.event([confluent_frame(registry.add(SCHEMA), BODY)]))
    project.take_events(event)
    assert (project.rows(), list(project.errors())) == ([{"a": 1}], [0])


def test_an_unknown_glue_id_fails_until_one_has_resolved(
    project: Project, glue: GlueRegistry
) -> None:
    project.configure(glue.settings(), format="avro")
    event = project.event([glue_frame(uuid4(), BODY)])
    assert glue.arn in project.fail("ingest", event)
    assert_took_nothing(project)

    project.take([glue_frame(glue.add(SCHEMA), BODY)])
    project.take_events(event)
    assert (project.rows(), list(project.errors())) == ([{"a": 1}], [0])


def test_another_registry_must_prove_itself_anew(
    project: Project, registry: ConfluentRegistry
) -> None:
    message = confluent_frame(registry.add(SCHEMA), BODY)
    project.configure(registry.settings(), format="avro")
    project.take([message])
    with ConfluentRegistry() as empty:
        project.configure(empty.settings(), format="avro")
        assert empty.url in project.fail("ingest", project.event([message]))
    project.succeed("commit")
    assert project.only_rows() == [{"a": 1}]


def test_a_wrong_format_makes_no_dead_letters(
    project: Project, registry: ConfluentRegistry
) -> None:
    project.configure(registry.settings(), format="protobuf")
    event = project.event([confluent_frame(registry.add(SCHEMA), BODY)])
    assert "is Avro" in project.fail("ingest", event)
    assert_took_nothing(project)


def test_a_topic_without_headers_makes_no_dead_letters(
    project: Project, registry: ConfluentRegistry
) -> None:
    project.configure(registry.settings(), format="avro")
    assert "header" in project.fail("ingest", project.event([b'{"a":1}'] * 50))
    assert_took_nothing(project)
