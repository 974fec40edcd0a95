"""Runs OpenTofu with the installed providers, and with its state in a scratch folder."""

import json
from pathlib import Path
from typing import Any

from emulator import Emulator
from tools import ROOT, TOOLS, run

MODULE = ROOT / "infra"


class Tofu:
    def __init__(self, scratch: Path, emulator: Emulator, module: Path = MODULE) -> None:
        self.scratch = scratch
        self.module = module
        self.variables: dict[str, Any] = {}
        self._state = f"-state={scratch / 'state.json'}"
        # Overrides need no `init`, which would hash a gigabyte and leave a lock file in the module.
        overrides = "\n".join(
            f'"hashicorp/{binary.parents[2].name}" = "{binary.parent}"'
            for binary in (TOOLS / "terraform/plugins").glob("*/hashicorp/*/*/*/terraform-*")
        )
        settings = scratch / "tofurc"
        settings.write_text(f"provider_installation {{\ndev_overrides {{\n{overrides}\n}}\n}}\n")
        self._env = {
            "TF_CLI_CONFIG_FILE": str(settings),
            "TF_DATA_DIR": str(scratch / "data"),
            "AWS_ENDPOINT_URL": emulator.url,
            # S3 Control puts the account before the endpoint's host, which then resolves nowhere.
            "HTTP_PROXY": emulator.recorder.url,
        }

    def run(self, command: str, *arguments: str) -> str:
        return run("tofu", command, "-no-color", *arguments, cwd=self.module, env=self._env)

    def _with_state(self, command: str, *arguments: str) -> None:
        variables = self.scratch / "variables.tfvars.json"
        variables.write_text(json.dumps(self.variables))
        # Waiting on the emulator's fixed delays costs no CPU.
        options = ["-input=false", "-parallelism=40", f"-var-file={variables}", self._state]
        self.run(command, *options, *arguments)

    def apply(self) -> None:
        self._with_state("apply", "-auto-approve")

    def destroy(self) -> None:
        self._with_state("destroy", "-auto-approve")

    def output(self, name: str) -> Any:
        return json.loads(self.run("output", "-json", self._state, name))

    def plan(self) -> list[dict[str, Any]]:
        """Returns what it would do to each resource."""
        plan = self.scratch / "plan"
        self._with_state("plan", f"-out={plan}")
        return list(json.loads(self.run("show", "-json", str(plan)))["resource_changes"])
