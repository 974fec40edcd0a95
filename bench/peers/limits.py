"""Says why a peer cannot do a job and exits with status 3, or says nothing if it can.

Usage: limits.py ENGINE JOB.json
"""

import sys

from job import Job


def obstacle(engine: str, job: Job) -> str | None:
    match engine:
        case "connect" if job.upsert:
            return "The Kafka Connect sink only appends"
        case "connect" if job.silver:
            return "The Kafka Connect sink cannot derive a second table"
        case "connect" if job.format == "avro":
            return "Kafka Connect needs Confluent's Avro converter, which is not on Maven Central"
        case "spark" if job.upsert:
            return "Spark's streaming sink cannot upsert, and a MERGE in each batch is not set up"
    return None


if __name__ == "__main__":
    if reason := obstacle(sys.argv[1], Job.read(sys.argv[2])):
        print(reason)
        sys.exit(3)
