"""Reads through DuckDB's `iceberg` extension."""

import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import boto3
from duckdb import DuckDBPyConnection

import duckdb_sql
from environment import setting
from request import CATALOG_NAME, Glue, Local, Request, Rest, Served
from values import Row


def query(request: Request) -> list[Row]:
    with duckdb_sql.connect() as connection:
        connection.execute("LOAD avro; LOAD iceberg")
        connection.execute(f"CREATE VIEW t AS SELECT * FROM {_source(connection, request)}")
        return duckdb_sql.fetch(connection, request.sql or "SELECT * FROM t")


def _source(connection: DuckDBPyConnection, request: Request) -> str:
    match request.catalog:
        case Local(db):
            return f"iceberg_scan({_literal(_local_metadata_location(db, request))})"
        case Glue():
            _configure_s3(connection)
            return f"iceberg_scan({_literal(_glue_metadata_location(request))})"
        case Served(uri):
            # DuckDB has one level of namespaces, so the view is the warehouse.
            view, _, namespace = request.namespace.partition(".")
            connection.execute(f"""
                LOAD httpfs;
                -- Should the catalog's own settings be ignored, no request goes to AWS.
                CREATE SECRET (
                    TYPE s3, URL_STYLE 'path', USE_SSL false,
                    ENDPOINT {_literal(urlsplit(uri).netloc)});
                ATTACH {_literal(view)} AS served (
                    TYPE iceberg, ENDPOINT {_literal(uri)}, AUTHORIZATION_TYPE 'none')
            """)
            return f"served.{_identifier(namespace)}.{_identifier(request.table)}"
        case Rest():
            _configure_s3(connection)
            connection.execute(f"""
                ATTACH '' AS rest (
                    TYPE iceberg, ENDPOINT {_literal(setting("FRAZIL_TEST_REST"))},
                    AUTHORIZATION_TYPE 'none', ACCESS_DELEGATION_MODE 'none')
            """)
            return f"rest.{_identifier(request.namespace)}.{_identifier(request.table)}"


def _local_metadata_location(db: Path, request: Request) -> str:
    with closing(sqlite3.connect(f"{db.as_uri()}?mode=rw", uri=True)) as catalog:
        row = catalog.execute(
            "SELECT metadata_location FROM iceberg_tables"
            " WHERE catalog_name = ? AND table_namespace = ? AND table_name = ?",
            (CATALOG_NAME, request.namespace, request.table),
        ).fetchone()
    if row is None:
        raise LookupError(f"{db} has no table {request.namespace}.{request.table}")
    return str(row[0])


def _glue_metadata_location(request: Request) -> str:
    with closing(boto3.client("glue", endpoint_url=setting("AWS_ENDPOINT_URL_GLUE"))) as glue:
        table = glue.get_table(DatabaseName=request.namespace, Name=request.table)["Table"]
    return str(table["Parameters"]["metadata_location"])


def _configure_s3(connection: DuckDBPyConnection) -> None:
    connection.execute(f"""
        LOAD httpfs;
        CREATE SECRET (
            TYPE s3, URL_STYLE 'path', USE_SSL false,
            ENDPOINT {_literal(urlsplit(setting("AWS_ENDPOINT_URL_S3")).netloc)},
            REGION {_literal(setting("AWS_REGION"))},
            KEY_ID {_literal(setting("AWS_ACCESS_KEY_ID"))},
            SECRET {_literal(setting("AWS_SECRET_ACCESS_KEY"))})
    """)


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
