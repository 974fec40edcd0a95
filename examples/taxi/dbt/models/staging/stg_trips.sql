-- Frazil writes each record once, but a producer may have sent one trip as two records.
select * exclude (_kafka_partition, _kafka_offset, _kafka_generation, _kafka_timestamp)
from {{ source('silver', 'cleaned_trips') }}
qualify row_number() over (
    partition by trip_id order by _kafka_timestamp, _kafka_partition, _kafka_offset
) = 1
