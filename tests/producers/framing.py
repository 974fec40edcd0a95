"""The headers that registries' serializers put before a message."""

import zlib
from uuid import UUID


def confluent_frame(schema_id: int, body: bytes) -> bytes:
    return b"\0" + schema_id.to_bytes(4) + body


def glue_frame(version_id: UUID, body: bytes, compressed: bool = False) -> bytes:
    if compressed:
        return b"\3\5" + version_id.bytes + zlib.compress(body)
    return b"\3\0" + version_id.bytes + body


def varint(number: int) -> bytes:
    low, high = number & 0x7F, number >> 7
    return bytes([low | 0x80]) + varint(high) if high else bytes([low])
