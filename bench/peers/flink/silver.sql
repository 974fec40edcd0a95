-- The rules of examples/taxi/frazil.toml, for a century of pickups. The job picks silver's columns.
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
        TIMESTAMPDIFF(SECOND, TIMESTAMP '2000-01-01 00:00:00', tpep_pickup_datetime) AS pickup_s,
        TIMESTAMPDIFF(SECOND, tpep_pickup_datetime, tpep_dropoff_datetime) AS duration_s
    FROM source
    WHERE tpep_pickup_datetime >= TIMESTAMP '2000-01-01 00:00:00'
        AND tpep_pickup_datetime < TIMESTAMP '2100-01-01 00:00:00'
        AND tpep_dropoff_datetime IS NOT NULL
        AND fare_amount >= 0
        AND trip_distance >= 0
)
SELECT
    MD5(CONCAT_WS(
        '|', CAST(vendor_id AS STRING), CAST(pickup_s AS STRING), CAST(duration_s AS STRING),
        CAST(pickup_location_id AS STRING), CAST(dropoff_location_id AS STRING),
        CAST(fare_amount AS STRING), CAST(total_amount AS STRING)
    )) AS trip_id,
    *,
    duration_s / 60e0 AS duration_minutes,
    CASE WHEN duration_s > 0 THEN trip_distance_miles / (duration_s / 3600e0) END AS avg_speed_mph,
    CASE WHEN trip_distance_miles > 0 THEN fare / trip_distance_miles END AS cost_per_mile,
    CASE WHEN fare > 0 THEN tip / fare * 100 END AS tip_percentage,
    CAST(pickup_datetime AS DATE) AS pickup_date,
    CAST(HOUR(pickup_datetime) AS INT) AS pickup_hour,
    DAYOFWEEK(pickup_datetime) IN (1, 7) AS is_weekend
FROM trips
