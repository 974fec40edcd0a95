"""Random values that favour the edges of their types."""

import math
import struct
from random import Random

# The years 1 to 9999, less a day at each end.
SECONDS = (-62_135_510_400, 253_402_214_399)


def between(rng: Random, low: int, high: int) -> int:
    small = max(low, min(high, rng.randint(-200, 200)))
    return rng.choice([low, high, 0, small, rng.randint(low, high)])


def whole(rng: Random, bits: int, signed: bool = True) -> int:
    low = -(2 ** (bits - 1)) if signed else 0
    return between(rng, low, low + 2**bits - 1)


def real(rng: Random, bits: int) -> float:
    arbitrary: float = struct.unpack("f" if bits == 32 else "d", rng.randbytes(bits // 8))[0]
    return rng.choice([0.0, 1.5, math.inf, -math.inf, math.nan, arbitrary, arbitrary])


def text(rng: Random) -> str:
    pieces = ["a", "B", "7", ".", '"', "\\", "\0", "\n", "é", "雪", "🧊", "2024-01-31", "null"]
    return "".join(rng.choices(pieces, k=rng.choice([0, 1, 1, 3, 70])))


def binary(rng: Random) -> bytes:
    return rng.randbytes(rng.choice([0, 1, 5, 130]))


def length(rng: Random) -> int:
    return rng.choice([0, 1, 2, 4])
