"""One deployment's life on the emulator. Each fixture is a stage, and follows the one before.

The tests are in the order of the stages.
"""

from decimal import Decimal
from typing import Any

import pytest

import policies
import records
from actions import Need, needs_of
from deployment import BUCKET, CONFIG, DERIVE, NAME, Deployment
from emulator import Emulator, access_key_of
from recorder import OLD_FILE
from tools import FUNCTIONS

TOPIC, TABLE = "taxi.raw_trips", "bronze.raw_trips"
LITTER = f"warehouse/bronze.db/raw_trips/data/{OLD_FILE}"
TRIPS, TOTAL = records.trips()
BAD_RECORD, LATE_TRIPS = b"not JSON", [b'{"total_amount":1.25}'] * 900
TOPIC_VALUES = [*TRIPS, BAD_RECORD, *LATE_TRIPS]
BEFORE_TEARDOWN = range(len(TRIPS) + 1)

NOISE = [*records.noise(120, 100_000), b'{"new_column": 1}']
DERIVED_TABLE, NO_GUESTS = "silver.shares", b'{"guests": 0}'
NOISE_VALUES = [*NOISE, *[b'{"guests": 4}', NO_GUESTS] * 6, b'{"guests": 6}']
WHILE_DERIVING = range(len(NOISE), len(NOISE_VALUES) - 1)


def assert_trips(deployment: Deployment, count: int, total: Decimal) -> None:
    rows = deployment.read(TABLE, "_kafka_partition", "_kafka_offset", "total_amount")
    positions = [
        row["_kafka_offset"] * records.PARTITIONS + row["_kafka_partition"] for row in rows
    ]
    expected = [index for index, value in enumerate(TOPIC_VALUES) if value != BAD_RECORD]
    assert sorted(positions) == expected[:count]
    assert sum(Decimal(str(row["total_amount"])) for row in rows) == total
    assert deployment.read(f"{TABLE}_dead_letters", "value") == [{"value": BAD_RECORD}]


def assert_shares(deployment: Deployment, shares: list[int]) -> None:
    assert sorted(row["share"] for row in deployment.read(DERIVED_TABLE, "share")) == shares
    assert deployment.read(f"{DERIVED_TABLE}_dead_letters", "value") == [{"value": NO_GUESTS}] * 6


def of_functions(deployment: Deployment, *members: str) -> list[Any]:
    return [deployment.configuration(name)[member] for name in FUNCTIONS for member in members]


@pytest.fixture(scope="module")
def applied(tmp_path_factory: pytest.TempPathFactory, emulator: Emulator) -> Deployment:
    deployment = Deployment(tmp_path_factory.mktemp("deployment"), emulator)
    for function in FUNCTIONS:
        deployment.write_zip(f"frazil-{function}", working=False)
    deployment.tofu.apply()
    return deployment


@pytest.fixture(scope="module")
def deployed(applied: Deployment) -> Deployment:
    settings = ("Environment", "Role", "MemorySize", "Timeout", "Architectures", "LoggingConfig")
    code, before = of_functions(applied, "CodeSha256"), of_functions(applied, *settings)
    for function in FUNCTIONS:
        applied.deploy_code(function, f"frazil-{function}")
    assert set(of_functions(applied, "CodeSha256")).isdisjoint(code)
    assert of_functions(applied, *settings) == before
    return applied


@pytest.fixture(scope="module")
def loaded(deployed: Deployment) -> Deployment:
    counts = deployed.ingest(records.events(TOPIC, TOPIC_VALUES, BEFORE_TEARDOWN))
    assert (counts["rows"], counts["dead_letters"]) == (len(TRIPS), 1)
    deployed.ingest(records.events("noise", NOISE_VALUES, range(len(NOISE)), 15))
    deployed.tick("commit")
    return deployed


@pytest.fixture(scope="module")
def deriving(loaded: Deployment) -> Deployment:
    """A derive is added to the running deployment: the code first, and then the config."""
    loaded.deploy_code("ingest", "frazil-ingest-sql")
    code = of_functions(loaded, "CodeSha256")
    loaded.config_file.write_text(CONFIG + DERIVE)
    loaded.tofu.apply()
    assert of_functions(loaded, "CodeSha256") == code

    counts = loaded.ingest(records.events("noise", NOISE_VALUES, WHILE_DERIVING, 2))
    assert +counts == {"rows": 12, "derived_rows": 6, "derived_dead_letters": 6}
    loaded.tick("commit")
    return loaded


@pytest.fixture(scope="module")
def maintained(deriving: Deployment) -> Deployment:
    deriving.emulator.client("s3").put_object(Bucket=BUCKET, Key=LITTER, Body=b"litter")
    # With small row groups, the merged noise is large enough to be uploaded in parts.
    with deriving.table("bronze.noise").transaction() as change:
        change.set_properties({"write.parquet.row-group-size-bytes": str(1 << 20)})
    # A schedule may have fired by itself, after which the next sweep would not be due.
    upkeep = {"pk": {"S": f"control/{TABLE}"}, "sk": {"S": "upkeep"}}
    deriving.emulator.client("dynamodb").delete_item(TableName=NAME, Key=upkeep)
    report = deriving.tick("compact")[TABLE]
    assert report["files_replaced"] > report["files_written"] > 0
    assert report["files_removed"] == 1
    return deriving


@pytest.fixture(scope="module")
def paused(maintained: Deployment) -> Deployment:
    """The first step of a teardown."""
    code, environments = (of_functions(maintained, key) for key in ("CodeSha256", "Environment"))
    config = CONFIG.replace("[[pipeline]]", "[[pipeline]]\npaused = true")
    maintained.config_file.write_text(config + DERIVE)
    maintained.tofu.variables["ledger_deletion_protection"] = False
    maintained.tofu.apply()
    assert of_functions(maintained, "CodeSha256") == code
    assert of_functions(maintained, "Environment") != environments
    maintained.tick("commit")
    return maintained


@pytest.fixture(scope="module")
def destroyed(paused: Deployment) -> Deployment:
    paused.tofu.destroy()
    return paused


def test_the_plan_after_cargo_lambda_deploy_is_empty(deployed: Deployment) -> None:
    plan = deployed.tofu.plan()
    assert {"aws_lambda_function", "aws_cloudwatch_metric_alarm"} <= {r["type"] for r in plan}
    assert [resource for resource in plan if resource["change"]["actions"] != ["no-op"]] == []


def test_the_functions_put_the_trips_in_a_glue_table(loaded: Deployment) -> None:
    assert_trips(loaded, len(TRIPS), TOTAL)


def test_the_functions_run_the_config_whose_hash_terraform_gives(loaded: Deployment) -> None:
    expected = loaded.tofu.output("config_hash")
    hashes = [
        pipeline["functions"][function]["config_hash"]
        for pipeline in loaded.status()["pipelines"]
        for function in ("ingest", "commit")
    ]
    assert hashes == [expected] * 4


def test_an_added_derive_fills_its_table_and_its_dead_letters(deriving: Deployment) -> None:
    assert_shares(deriving, [3] * 6)


def test_each_role_allows_what_its_function_calls_and_no_more(maintained: Deployment) -> None:
    configurations = {name: maintained.configuration(name) for name in FUNCTIONS}
    callers = {access_key_of(function): name for name, function in configurations.items()}
    needs: dict[str, set[Need]] = {name: set() for name in FUNCTIONS}
    for request in list(maintained.emulator.recorder.requests):
        # Terraform's own requests pass here too.
        if request.access_key != "test":
            assert not request.denied, request
            needs[callers[request.access_key]].update(needs_of(request))

    # Lambda writes the logs. Commit has ListBucket only so that S3 tells it of a missing file.
    logs = {"logs:CreateLogStream", "logs:PutLogEvents"}
    unused = {"ingest": logs, "commit": logs | {"s3:ListBucket"}, "compact": logs}
    for name, function in configurations.items():
        role = policies.of_role(maintained.emulator.client("iam"), function["Role"])
        print(name, sorted({need.operation for need in needs[name]}))
        refused = [n for n in needs[name] if not policies.allows(role, n.action, n.resource)]
        assert refused == [], name
        granted = {action for statement in role for action in statement["Action"]}
        assert granted - {need.action for need in needs[name]} == unused[name], name
        for action, resource in [
            ("s3:PutObject", f"arn:aws:s3:::{BUCKET}/warehouse/bronze.db/raw_trips_2/data/file"),
            ("glue:UpdateTable", "arn:aws:glue:us-east-1:000000000000:table/bronze/other"),
            ("s3:PutObject", f"arn:aws:s3:::{BUCKET}/warehouse/silver.db/shares_2/data/file"),
            ("glue:UpdateTable", "arn:aws:glue:us-east-1:000000000000:table/silver/other"),
        ]:
            assert not policies.allows(role, action, resource), name
        for table in ("shares", "shares_dead_letters"):
            of_table = (f"/silver.db/{table}/", f":table/silver/{table}/")
            used = {n.action for n in needs[name] if any(p in f"{n.resource}/" for p in of_table)}
            print(name, table, sorted(used))
            assert {"glue:GetTable", "s3:PutObject"} <= used, (name, table)
            arn = f"arn:aws:glue:us-east-1:000000000000:table/silver/{table}"
            assert policies.allows(role, "glue:CreateTable", arn) == (name == "ingest"), name
    assert "CompleteMultipartUpload" in {need.operation for need in needs["compact"]}


def test_the_functions_log_each_metric_that_an_alarm_watches(maintained: Deployment) -> None:
    watched = {
        (
            "Frazil",
            alarm["MetricName"],
            frozenset((d["Name"], d["Value"]) for d in alarm["Dimensions"]),
        )
        for alarm in maintained.emulator.client("cloudwatch").describe_alarms()["MetricAlarms"]
        if alarm["Namespace"] == "Frazil"
    }
    assert len(watched) == 16
    assert watched - maintained.metrics() == set()


def test_a_new_config_replaces_the_old_one(paused: Deployment) -> None:
    url = paused.configuration("ingest")["Environment"]["Variables"]["FRAZIL_CONFIG"]
    bucket, _, key = url.removeprefix("s3://").partition("/")
    stored = paused.emulator.client("s3").list_objects_v2(Bucket=bucket)["Contents"]
    assert [item["Key"] for item in stored] == [key]


def test_destroy_leaves_the_table_whole(destroyed: Deployment) -> None:
    assert destroyed.emulator.client("lambda").list_functions()["Functions"] == []
    assert NAME not in destroyed.emulator.client("dynamodb").list_tables()["TableNames"]
    assert_trips(destroyed, len(TRIPS), TOTAL)


def test_applying_again_resumes_with_no_gap_or_double(destroyed: Deployment) -> None:
    destroyed.config_file.write_text(CONFIG + DERIVE)
    # With a derive, ingest must be created from the other zip.
    destroyed.write_zip("frazil-ingest", working=False)
    destroyed.tofu.apply()

    # The consumer group is behind the table, and the batches are cut differently.
    again = range(len(BEFORE_TEARDOWN) - 5000, len(TOPIC_VALUES))
    counts = destroyed.ingest(records.events(TOPIC, TOPIC_VALUES, again, 1999))
    assert (counts["rows"], counts["duplicates"]) == (len(LATE_TRIPS), 5000)
    again = range(len(NOISE), len(NOISE_VALUES))
    assert destroyed.ingest(records.events("noise", NOISE_VALUES, again))["derived_rows"] == 1
    destroyed.tick("commit")
    assert_shares(destroyed, [2] + [3] * 6)
    late_total = len(LATE_TRIPS) * Decimal("1.25")
    assert_trips(destroyed, len(TRIPS) + len(LATE_TRIPS), TOTAL + late_total)
