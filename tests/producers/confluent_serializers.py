"""Confluent's own serializers, which register their schemas as they go."""

import json
from typing import Any

from confluent_kafka.schema_registry import SchemaRegistryClient, topic_subject_name_strategy
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from confluent_registry import ConfluentRegistry


def serialize(
    registry: ConfluentRegistry, format: str, schema: object, datum: Any, part: str = "value"
) -> bytes:
    """A Protobuf message brings its own schema."""
    settings = {"subject.name.strategy": topic_subject_name_strategy}
    with SchemaRegistryClient({"url": registry.url}) as client:
        serializer: Any
        match format:
            case "avro":
                serializer = AvroSerializer(client, json.dumps(schema), conf=settings)
            case "json":
                serializer = JSONSerializer(json.dumps(schema), client, conf=settings)
            case _:
                serializer = ProtobufSerializer(type(datum), client, settings)
        message: bytes = serializer(datum, SerializationContext("t", MessageField(part)))
    return message
