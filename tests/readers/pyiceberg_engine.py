"""Scans with PyIceberg. DuckDB runs any SQL, over the rows that the scan returned.

PyIceberg 0.12 reads a null map as an empty one if the map's values are structs.
"""

from pyiceberg.catalog import Catalog as IcebergCatalog
from pyiceberg.catalog.glue import GlueCatalog
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.expressions import AlwaysTrue

import duckdb_sql
from environment import setting
from request import CATALOG_NAME, Catalog, Glue, Local, Request, Rest, Served
from values import Row, to_rows


def query(request: Request) -> list[Row]:
    with open_catalog(request.catalog) as catalog:
        table = catalog.load_table(f"{request.namespace}.{request.table}")
        scanned = table.scan(row_filter=request.filter or AlwaysTrue()).to_arrow()
    if request.sql is None:
        return to_rows(scanned)
    with duckdb_sql.connect() as connection:
        connection.register("t", scanned)
        return duckdb_sql.fetch(connection, request.sql)


def open_catalog(catalog: Catalog) -> IcebergCatalog:
    match catalog:
        case Local(db):
            # A reader must not repair the catalog that it is checking.
            properties = {"init_catalog_tables": "false", **_s3_properties()}
            return SqlCatalog(CATALOG_NAME, uri=f"sqlite:///{db}", **properties)
        case Glue():
            properties = {"glue.endpoint": setting("AWS_ENDPOINT_URL_GLUE"), **_s3_properties()}
            return GlueCatalog(CATALOG_NAME, client=None, **properties)
        case Served():
            return RestCatalog(CATALOG_NAME, **catalog.properties())
        case Rest(str(bucket)):
            uri = f"{setting('AWS_ENDPOINT_URL')}/iceberg"
            return RestCatalog(CATALOG_NAME, uri=uri, warehouse=bucket)
        case Rest():
            return RestCatalog(CATALOG_NAME, uri=setting("FRAZIL_TEST_REST"), **_s3_properties())


def _s3_properties() -> dict[str, str]:
    return {
        "s3.endpoint": setting("AWS_ENDPOINT_URL_S3"),
        # Without a region, PyIceberg asks AWS where the bucket is.
        "s3.region": setting("AWS_REGION"),
        "s3.access-key-id": setting("AWS_ACCESS_KEY_ID"),
        "s3.secret-access-key": setting("AWS_SECRET_ACCESS_KEY"),
    }
