name: taxi
profile: taxi

flags:
  send_anonymous_usage_stats: false

models:
  taxi:
    staging:
      +materialized: view
    marts:
      +materialized: table
