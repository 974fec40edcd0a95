"""Reads and changes tables through Iceberg's Spark catalogs.

In the SQL, `{table}` stands for the table's full name and `{catalog}` for the catalog's. A
statement that uses either gets no view `t`, as the table may not exist yet.
"""

import atexit
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from pyspark.sql import SparkSession

from environment import setting
from request import CATALOG_NAME, Catalog, Glue, Local, Request, Rest, Served
from values import Row, to_rows

# Tests want a quick start, and benchmarks the best that Spark can do.
FULL_SPEED = "FRAZIL_TEST_SPARK_FULL_SPEED" in os.environ


def query(request: Request) -> list[Row]:
    parts = [CATALOG_NAME, *request.namespace.split("."), request.table]
    table = ".".join("`" + part.replace("`", "``") + "`" for part in parts)
    template = request.sql or "SELECT * FROM t"
    sql = template.replace("{table}", table).replace("{catalog}", CATALOG_NAME)

    with _session(request.catalog) as session:
        if sql == template:
            session.table(table).createOrReplaceTempView("t")
        result = session.sql(sql)
        return to_rows(result.toArrow()) if result.columns else []


@contextmanager
def _session(catalog: Catalog) -> Iterator[SparkSession]:
    """A session for one request: Spark never reconfigures a catalog that it has opened."""
    session = _spark().newSession()
    prefix = f"spark.sql.catalog.{CATALOG_NAME}"
    session.conf.set(prefix, "org.apache.iceberg.spark.SparkCatalog")
    for key, value in {"cache-enabled": "false", **_catalog_properties(catalog)}.items():
        session.conf.set(f"{prefix}.{key}", value)

    java_session = session._jsparkSession
    # Spark reads a catalog's settings from the active session, whichever session asks.
    java_session.setActiveSession(java_session)
    opened = java_session.sessionState().catalogManager().catalog(CATALOG_NAME)
    try:
        yield session
    finally:
        # An open JdbcCatalog can hold a SQLite lock, which would block other writers.
        opened.icebergCatalog().close()


def _catalog_properties(catalog: Catalog) -> dict[str, str]:
    match catalog:
        case Local(db):
            return {
                "type": "jdbc",
                "uri": f"jdbc:sqlite:{db}",
                "clients": "1",
                "warehouse": f"file://{db.parent}/warehouse",
            }
        case Glue():
            return {
                "type": "glue",
                "glue.endpoint": setting("AWS_ENDPOINT_URL_GLUE"),
                "warehouse": f"s3://{setting('FRAZIL_TEST_BUCKET')}/glue",
                **_s3_properties(),
            }
        case Served():
            return {"type": "rest", **catalog.properties()}
        case Rest():
            return {"type": "rest", "uri": setting("FRAZIL_TEST_REST"), **_s3_properties()}


def _s3_properties() -> dict[str, str]:
    return {
        "io-impl": "org.apache.iceberg.aws.s3.S3FileIO",
        "s3.endpoint": setting("AWS_ENDPOINT_URL_S3"),
        "s3.path-style-access": "true",
    }


@cache
def _spark() -> SparkSession:
    scratch = tempfile.mkdtemp(prefix="frazil-spark.")
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)

    # Another Spark on this machine must not stand in for the pinned one.
    os.environ.pop("SPARK_HOME", None)
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings: dict[str, bool | float | int | str | None] = {
        "spark.master": "local[2]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "2g" if FULL_SPEED else "1g",
        "spark.driver.extraClassPath": f"{setting('FRAZIL_TEST_TOOLS')}/spark/jars/*",
        "spark.driver.extraJavaOptions": (
            ("-XX:+UseParallelGC" if FULL_SPEED else "-XX:+UseSerialGC -XX:TieredStopAtLevel=1")
            + " -XX:ReservedCodeCacheSize=256m"
            " -Duser.timezone=UTC"
            # Arrow's allocator needs what Netty leaves off from Java 25 on.
            " -Dio.netty.noUnsafe=false --sun-misc-unsafe-memory-access=allow"
        ),
        "spark.log.level": "ERROR",
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": 2,
        "spark.sql.warehouse.dir": scratch,
        # With isolation, each new session would compile the same generated code again.
        "spark.sql.artifact.isolation.enabled": False,
    }
    return SparkSession.builder.config(map=settings).getOrCreate()
