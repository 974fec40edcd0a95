"""Compiles with protoc, and says which row Google's reading of a message stands for."""

import json
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from grpc_tools import protoc

from expected import JsonText, scalar
from project import Row

PROTO3 = 'syntax = "proto3";\n'
PROTO2 = 'syntax = "proto2";\n'
TWO_MESSAGES = PROTO3 + "message A { string other = 1; } message B { int32 a = 1; }"


def message_class(text: str, name: str = "M", imports: dict[str, str] | None = None) -> Any:
    """Each has a pool of its own, so that versions of one message can live side by side."""
    with TemporaryDirectory() as scratch:
        for file, content in {"value.proto": text, **(imports or {})}.items():
            Path(scratch, file).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, file).write_text(content)
        compiled = Path(scratch, "compiled")
        paths = [f"-I{scratch}", f"-I{files('grpc_tools') / '_proto'}"]
        status = protoc.main(["", *paths, "--include_imports", f"-o{compiled}", "value.proto"])
        assert status == 0, text
        pool = descriptor_pool.DescriptorPool()
        for described in descriptor_pb2.FileDescriptorSet.FromString(compiled.read_bytes()).file:
            pool.Add(described)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def row(message: Any) -> Row:
    """For a message without recursive or empty parts."""
    return {field.name: _field(message, field) for field in message.DESCRIPTOR.fields}


def _field(message: Any, field: Any) -> object:
    value = getattr(message, field.name)
    if field.message_type and field.message_type.GetOptions().map_entry:
        key, item = field.message_type.fields
        return {_key(_single(key, k)): _single(item, value[k]) for k in value}
    if field.is_repeated:
        return [_single(field, item) for item in value]
    if field.has_presence and not message.HasField(field.name):
        return None
    return _single(field, value)


def _key(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _single(field: Any, value: Any) -> object:
    if field.enum_type:
        return field.enum_type.values_by_number[value].name
    if field.type in (field.TYPE_UINT64, field.TYPE_FIXED64):
        return str(value)
    if not field.message_type:
        return scalar(value)
    match field.message_type.file.name:
        case "google/protobuf/timestamp.proto":
            assert value.nanos % 1000 == 0, "it would be rescued"
            return f"{scalar(value.ToDatetime())}Z"
        case "google/protobuf/struct.proto":
            return JsonText(json_format.MessageToDict(value))
        case "google/protobuf/wrappers.proto":
            return row(value)["value"]
    return row(value)
