"""What IAM authorises for a request, after AWS's service authorization reference.

A request that is not known here is an error, so that a new call cannot go unchecked.
"""

import json
from typing import Any, NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit
from xml.etree import ElementTree

from recorder import Request

SCOPE = "us-east-1:000000000000"
_TRANSACTED = {
    "Put": "PutItem",
    "Update": "UpdateItem",
    "Delete": "DeleteItem",
    "ConditionCheck": "ConditionCheckItem",
}


class Need(NamedTuple):
    operation: str
    action: str
    resource: str


def needs_of(request: Request) -> list[Need]:
    operation = request.target.partition(".")[2]
    match request.service:
        case "s3":
            return _s3(request)
        case "dynamodb":
            return _dynamodb(operation, json.loads(request.body))
        case "glue":
            return _glue(operation, json.loads(request.body))
    raise AssertionError(f"unknown request: {request}")


def _s3(request: Request) -> list[Need]:
    url = urlsplit(request.path)
    bucket, _, key = unquote(url.path).lstrip("/").partition("/")
    query = set(parse_qs(url.query, keep_blank_values=True)) - {"x-id"}
    arn = f"arn:aws:s3:::{bucket}"
    if not key and request.method == "GET" and "list-type" in query:
        return [Need("ListObjectsV2", "s3:ListBucket", arn)]
    if not key and request.method == "POST" and query == {"delete"}:
        keys = ElementTree.fromstring(request.body).findall(".//{*}Key")
        return [Need("DeleteObjects", "s3:DeleteObject", f"{arn}/{key.text}") for key in keys]
    operation, action = {
        ("GET",): ("GetObject", "s3:GetObject"),
        ("HEAD",): ("HeadObject", "s3:GetObject"),
        ("PUT",): ("PutObject", "s3:PutObject"),
        ("POST", "uploads"): ("CreateMultipartUpload", "s3:PutObject"),
        ("PUT", "partNumber", "uploadId"): ("UploadPart", "s3:PutObject"),
        ("POST", "uploadId"): ("CompleteMultipartUpload", "s3:PutObject"),
        ("DELETE", "uploadId"): ("AbortMultipartUpload", "s3:AbortMultipartUpload"),
    }[(request.method, *sorted(query))]
    return [Need(operation, action, f"{arn}/{key}")]


def _dynamodb(operation: str, body: dict[str, Any]) -> list[Need]:
    if operation == "TransactWriteItems":
        # A transaction has no action of its own.
        items = [item for entry in body["TransactItems"] for item in entry.items()]
        uses = [(_TRANSACTED[kind], item["TableName"]) for kind, item in items]
    else:
        uses = [(operation, table) for table in body.get("RequestItems") or [body["TableName"]]]
    return [
        Need(operation, f"dynamodb:{action}", f"arn:aws:dynamodb:{SCOPE}:table/{table}")
        for action, table in uses
    ]


def _glue(operation: str, body: dict[str, Any]) -> list[Need]:
    """Glue wants the action on the resource and on all its ancestors."""
    if operation == "CreateDatabase":
        resources = [f"database/{body['DatabaseInput']['Name']}"]
    else:
        database, table = body["DatabaseName"], body.get("Name") or body["TableInput"]["Name"]
        resources = [f"database/{database}", f"table/{database}/{table}"]
    return [
        Need(operation, f"glue:{operation}", f"arn:aws:glue:{SCOPE}:{resource}")
        for resource in ["catalog", *resources]
    ]
