import os
from collections.abc import Iterator
from pathlib import Path

import pytest

from confluent_registry import ConfluentRegistry
from glue_registry import GlueRegistry
from project import Project
from spark_reader import SparkReader


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "outside_data: reads the files in FRAZIL_TEST_DATA")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    left_out = [item for item in items if item.get_closest_marker("outside_data")]
    if left_out and not os.environ.get("FRAZIL_TEST_DATA"):
        print(f"\nFRAZIL_TEST_DATA is not set: leaving out the {len(left_out)} tests that read it")
        config.hook.pytest_deselected(items=left_out)
        items[:] = [item for item in items if item not in left_out]


@pytest.fixture
def project(tmp_path: Path) -> Project:
    return Project(tmp_path)


@pytest.fixture
def registry() -> Iterator[ConfluentRegistry]:
    with ConfluentRegistry() as started:
        yield started


@pytest.fixture
def glue(project: Project) -> Iterator[GlueRegistry]:
    with GlueRegistry() as started:
        project.environment["AWS_ENDPOINT_URL_GLUE"] = started.url
        yield started


@pytest.fixture(scope="session")
def spark() -> Iterator[SparkReader]:
    reader = SparkReader()
    yield reader
    reader.close()
