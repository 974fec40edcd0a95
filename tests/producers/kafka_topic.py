"""A fresh topic of one partition on the tests' broker."""

from collections.abc import Iterable
from uuid import uuid4

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from environment import setting
from project import Record


class Topic:
    def __init__(self) -> None:
        self.name = f"producers-{uuid4().hex}"
        admin = AdminClient({"bootstrap.servers": setting("FRAZIL_TEST_KAFKA")})
        admin.create_topics([NewTopic(self.name, 1, 1)])[self.name].result(30)
        self._producer = Producer(
            {"bootstrap.servers": setting("FRAZIL_TEST_KAFKA"), "max.in.flight": 1}
        )

    def send(self, records: Iterable[Record]) -> None:
        outcomes: list[object] = []
        for record in records:
            self._producer.produce(
                self.name, record.value, record.key, on_delivery=lambda e, _: outcomes.append(e)
            )
        assert self._producer.flush(30) == 0 and not any(outcomes), outcomes
