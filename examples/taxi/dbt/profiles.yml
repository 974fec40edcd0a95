taxi:
  target: local
  outputs:
    local:
      type: duckdb
      path: "{{ env_var('TAXI_DATABASE') }}"
      extensions: [avro, iceberg]
      config_options:
        extension_directory: "{{ env_var('TAXI_EXTENSIONS') }}"
        autoinstall_known_extensions: false
