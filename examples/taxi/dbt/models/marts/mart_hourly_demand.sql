select
    is_weekend,
    pickup_hour,
    count(*) as trips,
    sum(passenger_count)::bigint as passengers,
    -- Medians, as a faulty meter gives extreme values.
    median(duration_minutes) as median_duration_minutes,
    median(avg_speed_mph) as median_speed_mph
from {{ ref('fct_trips') }}
join {{ ref('dim_dates') }} on pickup_date = date_day
group by is_weekend, pickup_hour
order by is_weekend, pickup_hour
