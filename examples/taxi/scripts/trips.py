"""Reads trips, and makes up plausible ones with the fields of New York's yellow taxi records."""

import gzip
import json
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from pathlib import Path
from random import Random

COUNT = 20_000
DEMAND_BY_HOUR = [5, 4, 3, 2, 2, 2, 4, 7, 9, 9, 9, 9, 10, 10, 10, 11, 10, 12, 13, 12, 11, 11, 10, 8]

Trip = dict[str, str | float | None]


def read(file: Path) -> Iterator[bytes]:
    with gzip.open(file) if file.suffix == ".gz" else file.open("rb") as lines:
        yield from filter(None, (line.strip() for line in lines))


def generate(file: Path, first: date, before: date) -> None:
    """The same trips every time. Some fall on the day before the range, or the day after it."""
    random = Random(0)
    with file.open("w") as lines:
        for _ in range(COUNT):
            pickup = datetime.combine(first, time()) + timedelta(
                days=random.randint(-1, (before - first).days),
                hours=random.choices(range(24), DEMAND_BY_HOUR)[0],
                seconds=random.randrange(3600),
            )
            trip = _trip(random, pickup)
            if random.random() < 0.02:
                trip |= _flaw(random, pickup)
            print(json.dumps(trip), file=lines)
    print(f"{file}: {COUNT:,} trips", flush=True)


def _trip(random: Random, pickup: datetime) -> Trip:
    miles = round(random.lognormvariate(0.6, 0.8), 2)
    seconds = 60 + round(miles / random.uniform(7, 22) * 3600)
    payment = random.choices([1, 2, 3, 4], [70, 28, 1, 1])[0]
    fare = 2.5 + 0.5 * round(miles * 5 + seconds / 240)
    charges = {
        "fare_amount": fare,
        "extra": 0.0 if 6 <= pickup.hour < 20 else 0.5,
        "mta_tax": 0.5,
        # The meter knows only of tips by card.
        "tip_amount": round(fare * random.uniform(0.1, 0.3), 2) if payment == 1 else 0.0,
        "tolls_amount": 5.76 if miles > 9 else 0.0,
        "improvement_surcharge": 0.3,
    }
    return {
        "VendorID": random.randint(1, 2),
        "tpep_pickup_datetime": pickup.isoformat(),
        "tpep_dropoff_datetime": (pickup + timedelta(seconds=seconds)).isoformat(),
        "passenger_count": random.choices(range(1, 7), [70, 15, 5, 3, 4, 3])[0],
        "trip_distance": miles,
        "RatecodeID": 1,
        "store_and_fwd_flag": "Y" if random.random() < 0.01 else "N",
        "PULocationID": round(random.triangular(1, 263, 160)),
        "DOLocationID": round(random.triangular(1, 263, 160)),
        "payment_type": payment,
        **charges,
        "total_amount": round(sum(charges.values()), 2),
        "congestion_surcharge": random.choice([None, 0.0]),
        "Airport_fee": None,
    }


def _flaw(random: Random, pickup: datetime) -> Trip:
    """Something for silver to leave out, or to avoid dividing by."""
    flaws: list[Trip] = [
        {"tpep_pickup_datetime": None},
        {"tpep_dropoff_datetime": None},
        {"tpep_dropoff_datetime": pickup.isoformat()},
        {"tpep_dropoff_datetime": (pickup - timedelta(minutes=5)).isoformat()},
        {"fare_amount": -4.5, "total_amount": -5.3},
        {"fare_amount": 0.0},
        {"trip_distance": -1.0},
        {"trip_distance": 0.0},
        {"VendorID": None, "passenger_count": None, "RatecodeID": None, "payment_type": None},
    ]
    return random.choice(flaws)
