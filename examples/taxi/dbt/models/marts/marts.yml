models:
  - name: fct_trips
    description: One row for each trip.
    columns:
      - name: trip_id
        data_tests: [unique]
      - name: pickup_date
        data_tests:
          - relationships:
              arguments: { to: ref('dim_dates'), field: date_day }
      - name: pickup_location_id
        data_tests:
          - relationships:
              arguments: { to: ref('dim_locations'), field: location_id }
      - name: dropoff_location_id
        data_tests:
          - relationships:
              arguments: { to: ref('dim_locations'), field: location_id }
      - name: payment_type_id
        data_tests:
          - relationships:
              arguments: { to: ref('dim_payment_types'), field: payment_type_id }

  - name: dim_dates
    description: Every day from the first pickup to the last.
    columns:
      - name: date_day
        data_tests: [unique]

  - name: dim_locations
    description: Every zone in which a trip began or ended.
    columns:
      - name: location_id
        data_tests: [unique]

  - name: dim_payment_types
    description: The known payment codes, and any others that trips have.
    columns:
      - name: payment_type_id
        data_tests: [unique]

  - name: mart_daily_revenue
    description: Trips and takings by day, including days without a trip.

  - name: mart_hourly_demand
    description: Trips by hour of the day, for weekdays and for weekends.

  - name: mart_location_performance
    description: Takings by pickup zone.
