"""The module as applied to the emulator, and what its user does with it."""

import json
import os
import zipfile
from collections import Counter
from collections.abc import Iterable
from itertools import product
from pathlib import Path
from typing import Any

from pyiceberg.catalog.glue import GlueCatalog
from pyiceberg.table import Table

from emulator import Emulator
from tofu import Tofu
from tools import BINARIES, FUNCTIONS, ROOT, run

# Its namespace, name and dimensions.
Metric = tuple[str, str, frozenset[tuple[str, str]]]

NAME = "frazil"
BUCKET = "lake"
CONFIG = f"""
[catalog]
type = "glue"
warehouse = "s3://{BUCKET}/warehouse"

[ledger]
dynamodb_table = "{NAME}"

# Nothing connects to it.
[kafka]
bootstrap_servers = "kafka.invalid:9092"

[[pipeline]]
topic = "taxi.raw_trips"
table = "bronze.raw_trips"

[[pipeline]]
name = "noise (large files)"
topic = "noise"
table = "bronze.noise"
"""
# Appended to the config, it belongs to the last pipeline. Its database is not the pipeline's.
DERIVE = """
[[pipeline.derive]]
table = "silver.shares"
sql = "SELECT 12 / guests AS share FROM source WHERE guests IS NOT NULL"
"""


class Deployment:
    def __init__(self, scratch: Path, emulator: Emulator) -> None:
        self.scratch = scratch
        self.emulator = emulator
        self._lambda = emulator.client("lambda")
        emulator.client("s3").create_bucket(Bucket=BUCKET)

        self.config_file = scratch / "frazil.toml"
        self.config_file.write_text(CONFIG)
        self.tofu = Tofu(scratch, emulator)
        self.tofu.variables = {
            "config_file": str(self.config_file),
            "lambda_dir": str(scratch / "lambda"),
            "architecture": "x86_64" if os.uname().machine == "x86_64" else "arm64",
            "alarm_emails": ["on-call@example.com"],
            # ministack refuses Kafka mappings.
            "create_mappings": False,
        }

    def write_zip(self, binary: str, *, working: bool) -> None:
        """A zip that does not work proves that later rows came from other code."""
        path = self.scratch / f"lambda/{binary}/bootstrap.zip"
        path.parent.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            if working:
                run("strip", "-o", self.scratch / binary, BINARIES / binary)
                archive.write(self.scratch / binary, "bootstrap")
            else:
                archive.writestr("bootstrap", "#!/bin/sh\nexit 1\n")

    def deploy_code(self, function: str, binary: str) -> None:
        self.write_zip(binary, working=True)
        options = [
            "--endpoint-url",
            self.emulator.url,
            "--lambda-dir",
            str(self.scratch / "lambda"),
        ]
        names = ["--binary-name", binary, f"{NAME}-{function}"]
        # From the workspace, so that any deploy settings in its Cargo.toml take part.
        run("cargo-lambda", "lambda", "deploy", *options, *names, cwd=ROOT)

    def configuration(self, function: str) -> dict[str, Any]:
        return dict(self._lambda.get_function(FunctionName=f"{NAME}-{function}")["Configuration"])

    def invoke(self, function: str, event: object) -> Any:
        reply = self._lambda.invoke(FunctionName=f"{NAME}-{function}", Payload=json.dumps(event))
        payload = json.load(reply["Payload"])
        denied = [request for request in self.emulator.recorder.requests if request.denied]
        assert "FunctionError" not in reply, f"{function}: {payload}; denied: {denied}"
        return payload

    def ingest(self, events: Iterable[object]) -> Counter[str]:
        counts: Counter[str] = Counter()
        for event in events:
            counts.update(self.invoke("ingest", event))
        return counts

    def tick(self, function: str) -> dict[str, Any]:
        """Does at once what the function's schedules do. They also fire by themselves."""
        scheduler = self.emulator.client("scheduler")
        replies = {}
        for listed in scheduler.list_schedules(GroupName=NAME)["Schedules"]:
            target = scheduler.get_schedule(GroupName=NAME, Name=listed["Name"])["Target"]
            if target["Arn"].endswith(f":{NAME}-{function}"):
                replies.update(self.invoke(function, json.loads(target["Input"])))
        return replies

    def status(self) -> Any:
        command = ["--config", str(self.config_file), "status", "--json"]
        return json.loads(run("frazil", *command, env={"AWS_ENDPOINT_URL": self.emulator.url}))

    def metrics(self) -> set[Metric]:
        """What CloudWatch would extract from the functions' logs."""
        found = set()
        for function in FUNCTIONS:
            group = f"/aws/lambda/{NAME}-{function}"
            events = self.emulator.client("logs").filter_log_events(logGroupName=group)["events"]
            lines = [line for event in events for line in event["message"].splitlines()]
            for line in [json.loads(line) for line in lines if '"_aws"' in line]:
                for directive in line["_aws"]["CloudWatchMetrics"]:
                    for keys, metric in product(directive["Dimensions"], directive["Metrics"]):
                        dimensions = frozenset((key, line[key]) for key in keys)
                        found.add((directive["Namespace"], metric["Name"], dimensions))
        return found

    def table(self, name: str) -> Table:
        properties = {
            "glue.endpoint": self.emulator.url,
            "s3.endpoint": self.emulator.url,
            # Without a region, PyIceberg asks AWS where the bucket is.
            "s3.region": os.environ["AWS_REGION"],
        }
        return GlueCatalog("glue", client=None, **properties).load_table(name)

    def read(self, table: str, *columns: str) -> list[dict[str, Any]]:
        return list(self.table(table).scan(selected_fields=columns).to_arrow().to_pylist())
