"""Topics on the tests' broker, which creates none by itself."""

from collections.abc import Iterable, Mapping
from uuid import uuid4

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from environment import setting
from project import Record


def create_topics(partitions: Mapping[str, int]) -> None:
    admin = AdminClient({"bootstrap.servers": setting("FRAZIL_TEST_KAFKA")})
    topics = [NewTopic(name, count, 1) for name, count in partitions.items()]
    for created in admin.create_topics(topics).values():
        created.result(30)


class Topic:
    """A fresh one, of one partition."""

    def __init__(self) -> None:
        self.name = f"producers-{uuid4().hex}"
        create_topics({self.name: 1})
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
