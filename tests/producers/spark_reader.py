"""One Spark process, which reads the tables of every test."""

import json
import subprocess
import sys
from pathlib import Path

from project import TABLE, Project, Row, in_order, payload


class SparkReader:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, Path(__file__).parent.parent / "readers" / "read.py", "spark"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def rows(self, project: Project) -> list[Row]:
        assert self._process.stdin and self._process.stdout
        table = {"catalog": "local", "db": str(project.database), "name": TABLE}
        print(json.dumps({"table": table}), file=self._process.stdin, flush=True)
        reply = json.loads(self._process.stdout.readline())
        assert "rows" in reply, reply["error"]
        return [payload(row) for row in in_order(reply["rows"])]

    def close(self) -> None:
        self._process.communicate(timeout=30)
