"""Takes taxi trips through Frazil to bronze and silver tables, and through dbt to gold."""

import argparse
import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from subprocess import CalledProcessError

from confluent_kafka import KafkaException

import gold
import kafka_topic
import trips
from lake import Lake

EXAMPLE = Path(__file__).resolve().parent.parent


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    add = parser.add_argument
    add("trips", nargs="?", type=Path, help="JSON Lines, plain or .gz [default: generated trips]")
    add(
        "--kafka",
        metavar="HOST:PORT",
        default=os.environ.get("TAXI_KAFKA"),
        help="go through this broker [env: TAXI_KAFKA] [default: load the file directly]",
    )
    add(
        "--pickups",
        nargs=2,
        metavar=("FROM", "BEFORE"),
        type=date.fromisoformat,
        default=(date(2019, 1, 1), date(2019, 2, 1)),
        help="the pickup dates that silver keeps [default: 2019-01-01 2019-02-01]",
    )
    add("--out", metavar="DIR", type=Path, default=EXAMPLE / "out", help="[default: %(default)s]")
    options = parser.parse_args()
    if options.trips and not options.trips.is_file():
        parser.error(f"{options.trips} is not a file")
    if options.trips and options.trips.resolve().is_relative_to(options.out.resolve()):
        parser.error(f"move {options.trips} out of {options.out}, which each run empties")
    if options.pickups[0] >= options.pickups[1]:
        parser.error("--pickups needs the earlier date first")
    return options


def start_over(out: Path) -> None:
    """Empties the folder, but only if an earlier run made it."""
    marker = out / ".taxi-example"
    if marker.exists():
        shutil.rmtree(out)
    elif out.exists() and any(out.iterdir()):
        sys.exit(f"{out} holds other files: give --out a new or empty folder")
    out.mkdir(parents=True, exist_ok=True)
    marker.touch()


class Stages:
    def __init__(self) -> None:
        self._seconds: dict[str, float] = {}

    @contextmanager
    def timed(self, name: str) -> Iterator[None]:
        print(f"\n== {name}", flush=True)
        started = time.monotonic()
        yield
        self._seconds[name] = time.monotonic() - started

    def print_times(self) -> None:
        for name, seconds in {**self._seconds, "Total": sum(self._seconds.values())}.items():
            print(f"{name:<36}{seconds:>8.2f} s")


def fill_lake(lake: Lake, file: Path, broker: str | None, stages: Stages) -> None:
    if not broker:
        with stages.timed("Bronze and silver, from the file"):
            lake.load_file(file)
        return
    with kafka_topic.temporary(broker) as topic:
        with stages.timed("Produce to Kafka"):
            kafka_topic.produce(broker, topic, trips.read(file))
        with stages.timed("Bronze and silver, from Kafka"):
            lake.read_topic(broker, topic)


def main() -> None:
    options, stages = arguments(), Stages()
    out = options.out.resolve()
    start_over(out)

    file = options.trips or out / "trips.jsonl"
    if not options.trips:
        with stages.timed("Generate trips"):
            trips.generate(file, *options.pickups)

    lake = Lake(EXAMPLE / "frazil.toml", out, *options.pickups)
    fill_lake(lake, file, options.kafka, stages)
    bronze, silver = lake.tables()
    if not (bronze and silver):
        sys.exit(
            "No valid trip begins from {} to before {}: see --pickups".format(*options.pickups)
        )

    database = out / "gold.duckdb"
    with stages.timed("Gold, by dbt build"):
        gold.build(EXAMPLE / "dbt", database, bronze.metadata, silver.metadata)

    print(f"\n== Results, in {out}")
    for name, rows in {
        bronze.name: bronze.rows,
        silver.name: silver.rows,
        **gold.rows(database),
    }.items():
        print(f"{name:<36}{rows:>8,} rows")
    print()
    stages.print_times()


if __name__ == "__main__":
    try:
        main()
    except CalledProcessError as error:
        sys.exit(f"{Path(error.cmd[0]).name} failed with status {error.returncode}")
    except KafkaException as error:
        sys.exit(f"Kafka: {error.args[0].str()}")
    except (OSError, EOFError) as error:
        sys.exit(str(error))
