"""Runs Frazil, with a copy of the example's config, for the bronze and silver tables."""

import json
import os
import re
import subprocess
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

BRONZE, SILVER = "bronze.raw_trips", "silver.cleaned_trips"
TOPIC = "taxi.raw_trips"


@dataclass(frozen=True)
class Table:
    name: str
    rows: int
    metadata: str


class Lake:
    def __init__(self, config: Path, folder: Path, first: date, before: date) -> None:
        # Frazil keeps a local catalog beside its config.
        self._config = folder / "frazil.toml"
        self._config.write_text(config.read_text())
        self._edit({"'2019-01-01'": f"'{first}'", "'2019-02-01'": f"'{before}'"})

    def load_file(self, file: Path) -> None:
        subprocess.run(self._frazil("ingest", "--topic", TOPIC, file.resolve()), check=True)
        subprocess.run(self._frazil("commit"), check=True)

    def read_topic(self, broker: str, topic: str) -> None:
        self._edit(
            {
                '"localhost:9092"': json.dumps(broker.split(",")),
                # With a group of its own, this run cannot disturb another.
                f'topic = "{TOPIC}"': f'topic = "{topic}"\nconsumer_group = "{topic}"',
            }
        )
        subprocess.run(self._frazil("run", "--until-end"), check=True)

    def tables(self) -> tuple[Table | None, Table | None]:
        """Bronze and silver, where they have rows."""
        status = json.loads(subprocess.check_output(self._frazil("status", "--json")))
        (pipeline,) = status["pipelines"]
        silver = pipeline["derived"].get(SILVER, {})
        return _table(BRONZE, pipeline["main"]), _table(SILVER, silver.get("table"))

    def _edit(self, changes: dict[str, str]) -> None:
        # In one pass, as one change's result may be another's target.
        targets = "|".join(map(re.escape, changes))
        text = re.sub(targets, lambda found: changes[found[0]], self._config.read_text())
        self._config.write_text(text)

    def _frazil(self, *arguments: str | Path) -> list[str | Path]:
        return [os.environ["FRAZIL"], *arguments, "--config", self._config]


def _table(name: str, status: dict[str, Any] | None) -> Table | None:
    if not status or not status["rows"]:
        return None
    return Table(name, status["rows"], status["metadata_location"])
