# A real server scrapes looptop in the tests, and promtool checks the metrics and the example alerts.
need prometheus prometheus
