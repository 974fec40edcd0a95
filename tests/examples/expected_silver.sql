-- Silver's rules in DuckDB's SQL, from the raw JSON.
SELECT
    md5(array_to_string(list_transform(
        [
            VendorID::VARCHAR,
            epoch_us(tpep_pickup_datetime)::VARCHAR,
            epoch_us(tpep_dropoff_datetime)::VARCHAR,
            PULocationID::VARCHAR,
            DOLocationID::VARCHAR,
            fare_amount::VARCHAR,
            total_amount::VARCHAR
        ],
        lambda part: coalesce(part, '')
    ), '|')) AS trip_id,
    VendorID AS vendor_id,
    tpep_pickup_datetime AS pickup_datetime,
    tpep_dropoff_datetime AS dropoff_datetime,
    passenger_count,
    trip_distance AS trip_distance_miles,
    RatecodeID AS rate_code_id,
    store_and_fwd_flag,
    PULocationID AS pickup_location_id,
    DOLocationID AS dropoff_location_id,
    payment_type AS payment_type_id,
    fare_amount,
    extra AS extra_amount,
    mta_tax,
    tip_amount,
    tolls_amount,
    improvement_surcharge,
    total_amount,
    congestion_surcharge,
    Airport_fee AS airport_fee,
    epoch(dropoff_datetime - pickup_datetime) / 60 AS duration_minutes,
    if(duration_minutes > 0, trip_distance / (epoch(dropoff_datetime - pickup_datetime) / 3600), NULL)
        AS avg_speed_mph,
    fare_amount / nullif(trip_distance, 0) AS cost_per_mile,
    100 * (tip_amount / nullif(fare_amount, 0)) AS tip_percentage,
    pickup_datetime::DATE AS pickup_date,
    hour(pickup_datetime)::INTEGER AS pickup_hour,
    dayname(pickup_datetime) IN ('Saturday', 'Sunday') AS is_weekend
FROM read_json($file, format = 'newline_delimited', columns = {
    VendorID: 'INTEGER',
    tpep_pickup_datetime: 'TIMESTAMP',
    tpep_dropoff_datetime: 'TIMESTAMP',
    passenger_count: 'INTEGER',
    trip_distance: 'DOUBLE',
    RatecodeID: 'INTEGER',
    store_and_fwd_flag: 'VARCHAR',
    PULocationID: 'INTEGER',
    DOLocationID: 'INTEGER',
    payment_type: 'INTEGER',
    fare_amount: 'DECIMAL(10, 2)',
    extra: 'DECIMAL(10, 2)',
    mta_tax: 'DECIMAL(10, 2)',
    tip_amount: 'DECIMAL(10, 2)',
    tolls_amount: 'DECIMAL(10, 2)',
    improvement_surcharge: 'DECIMAL(10, 2)',
    total_amount: 'DECIMAL(10, 2)',
    congestion_surcharge: 'DECIMAL(10, 2)',
    Airport_fee: 'DECIMAL(10, 2)'
})
WHERE tpep_pickup_datetime::DATE BETWEEN $first_day::DATE AND $last_day::DATE
    AND tpep_dropoff_datetime IS NOT NULL
    AND fare_amount >= 0
    AND trip_distance >= 0
