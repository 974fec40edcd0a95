with visits as (
    select pickup_location_id as location_id, pickup_date as seen from {{ ref('stg_trips') }}
    union all
    select dropoff_location_id, dropoff_datetime::date from {{ ref('stg_trips') }}
)

select location_id, min(seen) as first_seen, max(seen) as last_seen
from visits
where location_id is not null
group by location_id
