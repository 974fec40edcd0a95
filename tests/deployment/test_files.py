"""Files that cannot be run here: they need Docker or GitHub."""

import json
import re

from tools import ROOT, run

LOCAL = ROOT / "infra/local"


def test_the_workflow_passes_actionlint() -> None:
    assert run("actionlint", ".github/workflows/ci.yml") == ""


def test_compose_publishes_on_loopback_the_ports_that_the_wrapper_uses() -> None:
    compose = json.loads(run("docker-compose", "config", "--format", "json", cwd=LOCAL))
    published = {
        f"{port['host_ip']}:{port['published']}"
        for service in compose["services"].values()
        for port in service["ports"]
    }
    assert published == set(re.findall(r"127\.0\.0\.1:\d+", (LOCAL / "with-endpoints").read_text()))
