with used as (
    select distinct payment_type_id from {{ ref('stg_trips') }} where payment_type_id is not null
)

select payment_type_id, coalesce(payment_type, 'Other') as payment_type
from {{ ref('stg_payment_types') }}
full join used using (payment_type_id)
