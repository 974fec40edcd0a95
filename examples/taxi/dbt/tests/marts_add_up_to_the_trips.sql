with totals as (
    select 'daily' as mart, sum(trips) as trips from {{ ref('mart_daily_revenue') }}
    union all
    select 'hourly', sum(trips) from {{ ref('mart_hourly_demand') }}
    union all
    select 'location', sum(pickups) from {{ ref('mart_location_performance') }}
)

select * from totals where trips is distinct from (select count(*) from {{ ref('fct_trips') }})
