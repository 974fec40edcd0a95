"""Three versions of an order in each format, each with a value that the one before cannot hold."""

import json
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from avro_oracle import AvroOracle, array, decimal, encode, mapping, record
from project import Row
from protobuf_oracle import PROTO3, message_class, row


@dataclass(frozen=True)
class Version:
    schema: Any
    datum: Any
    body: bytes
    row: Row


def _orders() -> list[Row]:
    items = [{"sku": "a"}, {"sku": "b", "count": 2}, {"sku": "c", "count": 3, "box": {"kg": 0.5}}]
    return [
        {"id": number, "weight": weight, "items": [item], "by_sku": {"k": item}, **more}
        for number, weight, item, more in zip(
            [1, 2**40, -(2**63)],
            [0.5, 1.5, 0.1],
            items,
            [{}, {"note": "雪"}, {"note": ""}],
            strict=True,
        )
    ]


def _avro() -> list[Version]:
    item_fields: list[Row] = [
        {},
        {"count": "int"},
        {"count": "int", "box": record("B", kg="double")},
    ]
    prices = ["9.99", "-1234567890.12", "1" * 30 + ".01"]
    versions = []
    for age, order in enumerate(_orders()):
        schema = record(
            "Order",
            id="long" if age else "int",
            weight="double" if age == 2 else "float",
            price=decimal([4, 12, 38][age], 2),
            items=array(record("Item", sku="string", **item_fields[age])),
            by_sku=mapping("Item"),
            **({"note": ["null", "string"]} if age else {}),
        )
        datum = {**order, "price": Decimal(prices[age])}
        body = encode(schema, datum)
        versions.append(Version(schema, datum, body, AvroOracle(schema).row(body)))
    return versions


def _protobuf() -> list[Version]:
    item_fields = ["", "int32 count = 2;", "int32 count = 2; Box box = 3;"]
    versions = []
    for age, order in enumerate(_orders()):
        text = f"""{PROTO3}package shop;
            import "google/protobuf/timestamp.proto";
            message Item {{ string sku = 1; {item_fields[age]} }}
            message Order {{
                {"int64" if age else "int32"} id = 1;
                {"double" if age == 2 else "float"} weight = 2;
                repeated Item items = 3;
                map<string, Item> by_sku = 4;
                google.protobuf.Timestamp at = 5;
                {"string note = 6;" if age else ""}
            }}
            message Box {{ double kg = 1; }}"""
        message = message_class(text, "shop.Order")(**order, at={"seconds": age})
        versions.append(Version(text, message, message.SerializeToString(), row(message)))
    return versions


def _json() -> list[Version]:
    def schema(order: Row) -> Row:
        return {"title": f"Order{order['id']}", "type": "object", "required": list(order)}

    return [Version(schema(order), order, json.dumps(order).encode(), order) for order in _orders()]


def versions(format: str) -> list[Version]:
    return {"avro": _avro, "protobuf": _protobuf, "json": _json}[format]()
