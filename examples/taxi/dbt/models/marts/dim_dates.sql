with days as (
    select unnest(generate_series(min(pickup_date), max(pickup_date), interval 1 day))::date as date_day
    from {{ ref('stg_trips') }}
)

select
    date_day,
    year(date_day) as year,
    month(date_day) as month,
    dayname(date_day) as day_name,
    isodow(date_day) >= 6 as is_weekend
from days
