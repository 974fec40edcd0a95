select
    pickup_location_id as location_id,
    count(*) as pickups,
    sum(total_amount) as revenue,
    rank() over (order by sum(total_amount) desc) as revenue_rank,
    median(cost_per_mile) as median_cost_per_mile,
    -- Cash tips are not recorded.
    median(tip_percentage) filter (payment_type = 'Credit card') as median_card_tip_percentage,
    mode(dropoff_location_id order by dropoff_location_id) as top_destination_id
from {{ ref('fct_trips') }}
left join {{ ref('dim_payment_types') }} using (payment_type_id)
group by pickup_location_id
order by revenue_rank
