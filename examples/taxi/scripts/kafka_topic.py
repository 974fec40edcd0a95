"""Puts the trips into a topic that lasts for one run."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from uuid import uuid4

from confluent_kafka import KafkaError, KafkaException, Message, Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

PARTITIONS = 3


@contextmanager
def temporary(broker: str) -> Iterator[str]:
    """The name is new, so no earlier run's trips are read and nobody else's topic is deleted."""
    topic = f"taxi.raw_trips.{uuid4().hex[:12]}"
    admin = AdminClient({"bootstrap.servers": broker})
    admin.create_topics([NewTopic(topic, PARTITIONS)], request_timeout=15)[topic].result()
    try:
        yield topic
    finally:
        admin.delete_topics([topic], request_timeout=15)[topic].result()


def produce(broker: str, topic: str, values: Iterable[bytes]) -> None:
    def fail(error: KafkaError | None, _: Message) -> None:
        raise KafkaException(error)

    producer = Producer(
        {
            "bootstrap.servers": broker,
            # Without it, a retry could send a trip twice.
            "enable.idempotence": True,
            "compression.type": "lz4",
            "delivery.report.only.error": True,
            "on_delivery": fail,
        }
    )
    sent = 0
    for sent, value in enumerate(values, 1):
        producer.produce(topic, value)
        # The producer's queue holds 100,000.
        if sent % 50_000 == 0:
            producer.flush()
    producer.flush()
    print(f"{topic}: {sent:,} records", flush=True)
