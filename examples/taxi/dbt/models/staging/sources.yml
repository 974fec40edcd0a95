# A metadata file names one snapshot, so every model sees the same rows even while Frazil commits.
sources:
  - name: bronze
    tables:
      - name: raw_trips
        config:
          meta:
            external_location: >-
              iceberg_scan('{{ env_var("TAXI_BRONZE_METADATA") | replace("'", "''") }}')

  - name: silver
    tables:
      - name: cleaned_trips
        config:
          meta:
            external_location: >-
              iceberg_scan('{{ env_var("TAXI_SILVER_METADATA") | replace("'", "''") }}')
