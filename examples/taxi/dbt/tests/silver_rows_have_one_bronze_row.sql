select _kafka_partition, _kafka_offset
from {{ source('silver', 'cleaned_trips') }}
left join {{ source('bronze', 'raw_trips') }} as bronze
    using (_kafka_generation, _kafka_partition, _kafka_offset)
group by _kafka_generation, _kafka_partition, _kafka_offset
having count(bronze._kafka_offset) != 1
