select
    date_day,
    day_name,
    is_weekend,
    count(trip_id) as trips,
    coalesce(sum(fare_amount), 0) as fares,
    coalesce(sum(tip_amount), 0) as tips,
    coalesce(sum(total_amount), 0) as revenue,
    coalesce(sum(total_amount) filter (payment_type = 'Credit card'), 0) as card_revenue,
    sum(coalesce(sum(total_amount), 0)) over (order by date_day) as revenue_to_date
from {{ ref('dim_dates') }}
left join {{ ref('fct_trips') }} on pickup_date = date_day
left join {{ ref('dim_payment_types') }} using (payment_type_id)
group by date_day, day_name, is_weekend
order by date_day
