"""Random nested Avro schemas, each with a maker of data for it."""

from collections.abc import Callable
from decimal import Decimal
from itertools import count
from random import Random
from typing import Any
from uuid import UUID

from avro_oracle import array, decimal, logical, mapping, record
from random_scalars import SECONDS, between, binary, length, real, text, whole

Typed = tuple[Any, Callable[[], Any]]


class RandomAvro:
    def __init__(self, seed: int) -> None:
        self._rng = Random(seed)
        self._names = (f"N{number}" for number in count())

    def record(self, depth: int, width: int) -> Typed:
        fields = {f"f{number}": self._any(depth) for number in range(width)}
        schema = record(next(self._names), **{name: of for name, (of, _) in fields.items()})
        return schema, lambda: {name: make() for name, (_, make) in fields.items()}

    def _any(self, depth: int) -> Typed:
        rng = self._rng
        match rng.randrange(5):
            case 0:
                return self._union([("null", lambda: None), self._single(depth)])
            case 1 if depth:
                choices = [*self._plain(), self._enum(), self._nested(depth), self._record(depth)]
                # One of each kind, as Python tells them apart.
                kinds = {self._kind(of): (of, make) for of, make in choices}
                return self._union(rng.sample([*kinds.values(), ("null", lambda: None)], 4))
        return self._single(depth)

    @staticmethod
    def _kind(schema: Any) -> str:
        name: str = schema if isinstance(schema, str) else schema.get("name", schema["type"])
        return {"int": "long", "float": "double"}.get(name, name)

    def _union(self, branches: list[Typed]) -> Typed:
        self._rng.shuffle(branches)

        def make() -> object:
            of, make_branch = self._rng.choice(branches)
            return (of if isinstance(of, str) else of.get("name", of["type"]), make_branch())

        return [of for of, _ in branches], make

    def _single(self, depth: int) -> Typed:
        if depth and self._rng.random() < 0.6:
            return self._rng.choice([self._nested, self._nested, self._record])(depth)
        return self._rng.choice([*self._plain(), *self._logical(), self._enum()])

    def _record(self, depth: int) -> Typed:
        return self.record(depth - 1, self._rng.randint(1, 3))

    def _nested(self, depth: int) -> Typed:
        rng, (of, make) = self._rng, self._any(depth - 1)
        if rng.random() < 0.5:
            return array(of), lambda: [make() for _ in range(length(rng))]
        return mapping(of), lambda: {text(rng): make() for _ in range(length(rng))}

    def _enum(self) -> Typed:
        symbols = ["A", "b", "C_1"]
        schema = {"type": "enum", "name": next(self._names), "symbols": symbols}
        return schema, lambda: self._rng.choice(symbols)

    def _plain(self) -> list[Typed]:
        rng = self._rng
        return [
            ("boolean", lambda: rng.random() < 0.5),
            ("int", lambda: whole(rng, 32)),
            ("long", lambda: whole(rng, 64)),
            ("float", lambda: real(rng, 32)),
            ("double", lambda: real(rng, 64)),
            ("string", lambda: text(rng)),
            ("bytes", lambda: binary(rng)),
            ({"type": "fixed", "name": next(self._names), "size": 3}, lambda: rng.randbytes(3)),
        ]

    def _logical(self) -> list[Typed]:
        rng = self._rng
        precision = rng.choice([1, 9, 18, 19, 38, 50])
        scale, most = rng.randint(0, precision), 10**precision - 1

        def moment(per_second: int) -> Callable[[], int]:
            return lambda: between(rng, SECONDS[0] * per_second, SECONDS[1] * per_second)

        return [
            (decimal(precision, scale), lambda: Decimal(f"{between(rng, -most, most)}e-{scale}")),
            (logical("string", "uuid"), lambda: UUID(bytes=rng.randbytes(16))),
            (logical("int", "date"), lambda: between(rng, -719_162, 2_932_896)),
            (logical("int", "time-millis"), lambda: between(rng, 0, 86_400 * 10**3 - 1)),
            (logical("long", "time-micros"), lambda: between(rng, 0, 86_400 * 10**6 - 1)),
            (logical("long", "timestamp-millis"), moment(10**3)),
            (logical("long", "timestamp-micros"), moment(10**6)),
            (logical("long", "local-timestamp-millis"), moment(10**3)),
            (logical("long", "local-timestamp-micros"), moment(10**6)),
        ]
