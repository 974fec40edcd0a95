models:
  - name: stg_trips
    description: Silver, with one row for each trip.
    columns:
      - name: trip_id
        data_tests: [not_null]
      - name: pickup_datetime
        data_tests: [not_null]
      - name: dropoff_datetime
        data_tests: [not_null]

  - name: stg_payment_types
    description: What the payment codes mean.
