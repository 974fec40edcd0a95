"""Random `.proto` files, and random messages of any type."""

from itertools import count
from random import Random
from typing import Any

from protobuf_oracle import PROTO2, PROTO3
from random_scalars import SECONDS, between, binary, length, real, text, whole

_WHOLE = [
    f"{kind}{bits}" for kind in ("int", "uint", "sint", "fixed", "sfixed") for bits in (32, 64)
]
_PACKABLE = [*_WHOLE, "bool", "float", "double", "Colour"]
_WRAPPED = ["Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes"]
_IMPORTS = "".join(
    f'import "google/protobuf/{name}.proto";\n' for name in ("timestamp", "struct", "wrappers")
)


class RandomProtobuf:
    def __init__(self, seed: int, is_proto2: bool) -> None:
        self._rng = Random(seed)
        self._is_proto2 = is_proto2
        self._numbers = count()
        self._messages: list[str] = []

    def file(self, depth: int, width: int) -> str:
        """Its first message is `M`."""
        main = f"message M {{\n{self._body(depth, width)}}}\n"
        colour = "enum Colour { NONE = 0; RED = 1; COLD = -3; FAR = 70000; }\n"
        syntax = PROTO2 if self._is_proto2 else PROTO3
        return "".join([syntax, _IMPORTS, main, colour, *self._messages])

    def _body(self, depth: int, width: int) -> str:
        numbers = self._rng.sample([*range(1, 3 * width), 2047, 2048, 2**29 - 1], 2 * width)
        return "".join(self._field(depth, numbers) + "\n" for _ in range(width))

    def _field(self, depth: int, numbers: list[int]) -> str:
        rng = self._rng

        def named(of: str, options: str = "") -> str:
            return f"{of} f{next(self._numbers)} = {numbers.pop()}{options};"

        match rng.randrange(8):
            case 0:
                packed = rng.choice(["true", "false"])
                return named(f"repeated {rng.choice(_PACKABLE)}", f" [packed = {packed}]")
            case 1:
                return named(f"repeated {self._type(depth)}")
            case 2:
                key = rng.choice([*_WHOLE, "bool", "string", "string"])
                return named(f"map<{key}, {self._type(depth)}>")
            case 3:
                members = named(self._type(depth)) + named(self._type(depth))
                return f"oneof k{next(self._numbers)} {{ {members} }}"
            case 4 if self._is_proto2 and depth:
                label, body = rng.choice(["optional", "repeated"]), self._body(depth - 1, 2)
                return f"{label} group G{next(self._numbers)} = {numbers.pop()} {{ {body} }}"
        label = "optional " if self._is_proto2 or rng.random() < 0.3 else ""
        return named(label + self._type(depth))

    def _type(self, depth: int) -> str:
        rng = self._rng
        if depth and rng.random() < 0.4:
            name = f"N{next(self._numbers)}"
            self._messages.append(f"message {name} {{\n{self._body(depth - 1, 3)}}}\n")
            return name
        known = ["Timestamp", "Struct", "Value", "ListValue", f"{rng.choice(_WRAPPED)}Value"]
        return rng.choice([*_PACKABLE, "string", "bytes", *(f"google.protobuf.{k}" for k in known)])

    def fill(self, message: Any) -> Any:
        rng = self._rng
        message.SetInParent()
        match message.DESCRIPTOR.name:
            case "Timestamp":
                message.seconds = between(rng, *SECONDS)
                message.nanos = between(rng, 0, 999_999) * 1000
            case "Struct":
                message.update({text(rng): self._json(2) for _ in range(length(rng))})
            case "ListValue":
                message.extend([self._json(2) for _ in range(length(rng))])
            case "Value":
                kinds = [("string_value", text(rng)), ("number_value", 0.1), ("bool_value", False)]
                setattr(message, *rng.choice(kinds))
            case _:
                for field in message.DESCRIPTOR.fields:
                    if rng.random() < 0.7:
                        self._set(message, field)
        return message

    def _set(self, message: Any, field: Any) -> None:
        place = getattr(message, field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            key, value = field.message_type.fields
            for _ in range(length(self._rng)):
                if value.message_type:
                    self.fill(place[self._scalar(key)])
                else:
                    place[self._scalar(key)] = self._scalar(value)
        elif field.is_repeated:
            for _ in range(length(self._rng)):
                if field.message_type:
                    self.fill(place.add())
                else:
                    place.append(self._scalar(field))
        elif field.message_type:
            self.fill(place)
        else:
            setattr(message, field.name, self._scalar(field))

    def _scalar(self, field: Any) -> object:
        rng = self._rng
        if field.enum_type:
            return rng.choice(field.enum_type.values).number
        if field.type == field.TYPE_BYTES:
            return binary(rng)
        return {
            field.CPPTYPE_INT32: whole(rng, 32),
            field.CPPTYPE_INT64: whole(rng, 64),
            field.CPPTYPE_UINT32: whole(rng, 32, signed=False),
            field.CPPTYPE_UINT64: whole(rng, 64, signed=False),
            field.CPPTYPE_FLOAT: real(rng, 32),
            field.CPPTYPE_DOUBLE: real(rng, 64),
            field.CPPTYPE_BOOL: rng.random() < 0.5,
            field.CPPTYPE_STRING: text(rng),
        }[field.cpp_type]

    def _json(self, depth: int) -> object:
        rng = self._rng
        match rng.randrange(4) if depth else None:
            case 0:
                return [self._json(depth - 1) for _ in range(length(rng))]
            case 1:
                return {text(rng): self._json(depth - 1) for _ in range(length(rng))}
        return rng.choice([None, True, 3.0, rng.random(), text(rng)])
