-- The rules of examples/taxi/frazil.toml, for a century of pickups.
WITH trips AS (
    SELECT
        CAST(VendorID AS INT) AS vendor_id,
        tpep_pickup_datetime AS pickup_datetime,
        tpep_dropoff_datetime AS dropoff_datetime,
        CAST(passenger_count AS INT) AS passenger_count,
        trip_distance AS trip_distance_miles,
        CAST(RatecodeID AS INT) AS rate_code_id,
        store_and_fwd_flag,
        CAST(PULocationID AS INT) AS pickup_location_id,
        CAST(DOLocationID AS INT) AS dropoff_location_id,
        CAST(payment_type AS INT) AS payment_type_id,
        CAST(fare_amount AS DECIMAL(10, 2)) AS fare_amount,
        CAST(extra AS DECIMAL(10, 2)) AS extra_amount,
        CAST(mta_tax AS DECIMAL(10, 2)) AS mta_tax,
        CAST(tip_amount AS DECIMAL(10, 2)) AS tip_amount,
        CAST(tolls_amount AS DECIMAL(10, 2)) AS tolls_amount,
        CAST(improvement_surcharge AS DECIMAL(10, 2)) AS improvement_surcharge,
        CAST(total_amount AS DECIMAL(10, 2)) AS total_amount,
        CAST(congestion_surcharge AS DECIMAL(10, 2)) AS congestion_surcharge,
        CAST(Airport_fee AS DECIMAL(10, 2)) AS airport_fee,
        -- The ratios take the doubles, which saves converting the decimals back.
        fare_amount AS fare,
        tip_amount AS tip,
        unix_micros(CAST(tpep_pickup_datetime AS TIMESTAMP)) AS pickup_us,
        unix_micros(CAST(tpep_dropoff_datetime AS TIMESTAMP)) AS dropoff_us
    FROM source
    WHERE tpep_pickup_datetime >= TIMESTAMP_NTZ '2000-01-01'
        AND tpep_pickup_datetime < TIMESTAMP_NTZ '2100-01-01'
        AND tpep_dropoff_datetime IS NOT NULL
        AND fare_amount >= 0
        AND trip_distance >= 0
)
SELECT
    md5(concat_ws(
        '|', vendor_id, pickup_us, dropoff_us,
        pickup_location_id, dropoff_location_id, fare_amount, total_amount
    )) AS trip_id,
    * EXCEPT (fare, tip, pickup_us, dropoff_us),
    (dropoff_us - pickup_us) / 60e6 AS duration_minutes,
    CASE WHEN dropoff_us > pickup_us
        THEN trip_distance_miles / ((dropoff_us - pickup_us) / 3600e6) END AS avg_speed_mph,
    CASE WHEN trip_distance_miles > 0 THEN fare / trip_distance_miles END AS cost_per_mile,
    CASE WHEN fare > 0 THEN tip / fare * 100 END AS tip_percentage,
    CAST(pickup_datetime AS DATE) AS pickup_date,
    hour(pickup_datetime) AS pickup_hour,
    dayofweek(pickup_datetime) IN (1, 7) AS is_weekend
FROM trips
