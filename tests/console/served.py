"""A project with a topic of its own, and its `frazil serve`."""

import json
import re
from pathlib import Path

from environment import frazil_program
from kafka_topic import Topic
from processes import Background
from project import Project, Record

ADDRESS = re.compile(r"(http://127\.0\.0\.1:\d+)\n")


class Pipeline(Project):
    def __init__(self, folder: Path, derive: dict[str, str] | None = None) -> None:
        super().__init__(folder)
        self.topic = Topic()
        self.configure(topic=self.topic.name)
        with (folder / "frazil.toml").open("a") as config:
            for table, sql in (derive or {}).items():
                config.write(f"[[pipeline.derive]]\ntable = '{table}'\nsql = '''{sql}'''\n")

    def send(self, *values: object) -> None:
        """Bytes go as they are, and other values as JSON."""
        self.topic.send(
            Record(value if isinstance(value, bytes) else json.dumps(value).encode())
            for value in values
        )

    def catch_up(self) -> None:
        self.succeed("run", "--until-end")


class Server(Background):
    def __init__(self, project: Project, *arguments: str, token: str = "") -> None:
        log = project.folder / "serve.log"
        log.unlink(missing_ok=True)
        # A process that is killed cannot remove its temporary files.
        options = project.process_options(FRAZIL_TOKEN=token, TMPDIR=str(project.folder))
        command = [str(frazil_program()), "serve", "--listen", "127.0.0.1:0", *arguments]
        super().__init__(command, log, **options)
        try:
            self.wait_until("it listens", lambda: ADDRESS.search(log.read_text()))
        except BaseException:
            self.stop()
            raise
        self.url: str = ADDRESS.findall(log.read_text())[0]
