"""The module and its examples, without applying them."""

import json
import re
from pathlib import Path
from typing import Any

import pytest

import policies
from emulator import Emulator
from tofu import MODULE, Tofu
from tools import FUNCTIONS, run

KEY = "arn:aws:kms:us-east-1:111122223333:key/1"
EXAMPLE_VARIABLES: dict[str, dict[str, Any]] = {
    "msk": {},
    "self-managed": {"subnet_ids": ["subnet-1"], "security_group_ids": ["sg-1"]},
    "s3tables": {"kms_key_arn": KEY, "secret_kms_key_arn": KEY},
}
REGISTRY = "arn:aws:glue:us-east-1:111122223333:registry/events"
THROUGH_LAMBDA: dict[str, Any] = {
    "config_file": "tests/glue_registry.toml",
    "provisioned_pollers": {},
}


def planned_policies(plan: list[dict[str, Any]]) -> dict[str, str]:
    """By the resource's key, which starts with the function's name."""
    return {
        resource.get("index", resource["name"]): resource["change"]["after"]["policy"]
        for resource in plan
        if resource["type"] in ("aws_iam_policy", "aws_iam_role_policy")
    }


def statements(documents: list[str]) -> list[policies.Statement]:
    return [statement for text in documents for statement in json.loads(text)["Statement"]]


def assert_no_faults(documents: dict[str, str]) -> None:
    assert set(FUNCTIONS) < set(documents)
    every_statement = statements(list(documents.values()))
    assert [fault for statement in every_statement for fault in policies.faults(statement)] == []


def planned_mappings(plan: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A value that is unknown until the apply is left out."""
    return [r["change"]["after"] for r in plan if r["type"] == "aws_lambda_event_source_mapping"]


def assert_is_safe(plan: list[dict[str, Any]]) -> None:
    assert_no_faults(planned_policies(plan))
    mappings = planned_mappings(plan)
    assert mappings
    for mapping in mappings:
        for limit in ("maximum_retry_attempts", "maximum_record_age_in_seconds"):
            assert mapping.get(limit) in (None, -1), (mapping["topics"], limit)


def test_is_formatted() -> None:
    assert run("tofu", "fmt", "-check", "-recursive", "-diff", cwd=MODULE) == ""


def test_is_valid(tmp_path: Path, emulator: Emulator) -> None:
    assert "The configuration is valid" in Tofu(tmp_path, emulator).run("validate")


def test_passes_tofu_test(tmp_path: Path, emulator: Emulator) -> None:
    assert re.search(r"Success! [1-9]\d* passed, 0 failed\.", Tofu(tmp_path, emulator).run("test"))


@pytest.mark.parametrize("example", sorted(path.name for path in (MODULE / "examples").iterdir()))
def test_an_example_plans_narrow_policies_and_endless_retries(
    example: str, tmp_path: Path, emulator: Emulator
) -> None:
    tofu = Tofu(tmp_path, emulator, MODULE / "examples" / example)
    tofu.variables = EXAMPLE_VARIABLES[example]
    tofu.run("get")
    assert_is_safe(tofu.plan())


def test_plans_a_glue_registry_with_the_optional_variables(
    tmp_path: Path, emulator: Emulator
) -> None:
    tofu = Tofu(tmp_path, emulator)
    tofu.variables = THROUGH_LAMBDA | {
        "failure_bucket": {"arn": "arn:aws:s3:::failures"},
        "additional_table_locations": ["s3://adopted/orders"],
        "additional_policy_arns": ["arn:aws:iam::111122223333:policy/extra"],
        "function_network": {"subnet_ids": ["subnet-1"], "security_group_ids": ["sg-1"]},
        "kms_key_arn": KEY,
        "data_kms_key_arns": [f"{KEY}-data"],
        "secret_kms_key_arns": [f"{KEY}-secret"],
        "lake_formation": {"data_location_arns": ["arn:aws:s3:::lake"]},
        "environment": {"RUST_LOG": "info"},
        "alarm_actions": ["arn:aws:sns:us-east-1:111122223333:on-call"],
        "tags": {"team": "data"},
    }
    plan = tofu.plan()
    assert_is_safe(plan)

    [mapping] = planned_mappings(plan)
    [login] = mapping["source_access_configuration"]
    [registry] = mapping["amazon_managed_kafka_event_source_config"][0]["schema_registry_config"]
    assert login["type"] == "CLIENT_CERTIFICATE_TLS_AUTH"
    assert registry["schema_registry_uri"] == REGISTRY
    assert registry["event_record_format"] == "SOURCE"
    assert registry["schema_validation_config"] == [{"attribute": "VALUE"}]

    documents = planned_policies(plan)
    for function in FUNCTIONS:
        role = statements([documents[function]])
        assert policies.allows(role, "lakeformation:GetDataAccess", "*"), function
        for action, resource in [
            ("glue:GetRegistry", REGISTRY),
            ("glue:GetSchemaVersion", "*"),
            ("secretsmanager:GetSecretValue", login["uri"]),
            ("kms:Decrypt", f"{KEY}-secret"),
        ]:
            assert policies.allows(role, action, resource) == (function == "ingest"), action


def test_refuses_the_registry_integration_without_a_failure_bucket(
    tmp_path: Path, emulator: Emulator
) -> None:
    tofu = Tofu(tmp_path, emulator)
    tofu.variables = THROUGH_LAMBDA
    with pytest.raises(AssertionError, match="registry integration drops records"):
        tofu.plan()


def test_sixty_pipelines_fit_the_limits_of_iam(tmp_path: Path, emulator: Emulator) -> None:
    tables = [f"customer_order_events_{number}" for number in range(60)]
    config = tmp_path / "frazil.toml"
    config.write_text(
        (MODULE / "examples/msk/frazil.toml").read_text()
        + "".join(f'[[pipeline]]\ntopic = "shop.{t}"\ntable = "bronze.{t}"\n' for t in tables)
    )
    tofu = Tofu(tmp_path, emulator)
    tofu.variables = {"config_file": str(config), "monitoring": False}
    documents = planned_policies(tofu.plan())
    assert_no_faults(documents)

    for function in FUNCTIONS:
        managed = [text for key, text in documents.items() if key.startswith(f"{function}-")]
        assert len(documents[function]) <= 10_240
        assert 1 < len(managed) <= 10
        assert max(map(len, managed)) <= 6144
        role = statements(managed)
        for table in [*tables, *(f"{table}_dead_letters" for table in tables)]:
            for action, resource in [
                ("s3:PutObject", f"arn:aws:s3:::lake/warehouse/bronze.db/{table}/data/file"),
                ("glue:UpdateTable", f"arn:aws:glue:us-east-1:000000000000:table/bronze/{table}"),
            ]:
                assert policies.allows(role, action, resource), (function, resource)


@pytest.mark.parametrize(
    ("action", "resource"),
    [
        ("s3:GetObject", "*"),
        ("s3:*", "arn:aws:s3:::lake/*"),
        ("dynamodb:Query", "arn:aws:dynamodb:us-east-1:111122223333:table/*"),
        ("dynamodb:TransactWriteItems", "arn:aws:dynamodb:us-east-1:111122223333:table/frazil"),
        ("kafka:GetBootstrapBrokers", "arn:aws:kafka:us-east-1:111122223333:cluster/events/1"),
    ],
)
def test_a_wide_or_useless_statement_is_a_fault(action: str, resource: str) -> None:
    assert policies.faults({"Action": [action], "Resource": [resource]}) != []
