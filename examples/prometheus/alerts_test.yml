# Run with: promtool test rules alerts_test.yml
# There are 3,000 heartbeats between samples, so a sum that grows by 3 is a mean lag of 1 ms.
rule_files: [alerts.yml]
evaluation_interval: 30s

tests:
  - name: a healthy loop raises nothing
    interval: 30s
    input_series:
      - series: 'looptop_lag_seconds_count{pid="42"}'
        values: "0+3000x200"
      - series: 'looptop_lag_seconds_sum{pid="42"}'
        values: "0+3x200"
      - series: 'looptop_lag_seconds_bucket{pid="42",le="1.0"}'
        values: "0+3000x200"
    alert_rule_test:
      - {eval_time: 90m, alertname: LoopLagSpike, exp_alerts: []}
      - {eval_time: 90m, alertname: LoopLagStep, exp_alerts: []}
      - {eval_time: 90m, alertname: LoopLagCreep, exp_alerts: []}

  - name: one stall of 3 s is a spike, and nothing else
    interval: 30s
    input_series:
      - series: 'looptop_lag_seconds_count{pid="42"}'
        values: "0+3000x200"
      - series: 'looptop_lag_seconds_sum{pid="42"}'
        values: "0+3x159 930+3x40"
      - series: 'looptop_lag_seconds_bucket{pid="42",le="1.0"}'
        values: "0+3000x159 479800+3000x40"
    alert_rule_test:
      - {eval_time: 79m, alertname: LoopLagSpike, exp_alerts: []}
      - eval_time: 81m
        alertname: LoopLagSpike
        exp_alerts:
          - exp_labels: {pid: "42", severity: critical}
            exp_annotations:
              summary: "The event loop of pid 42 was blocked for over 1 s."
              action: "Fix the longest stall first: looptop report names its line."
      - {eval_time: 85m, alertname: LoopLagSpike, exp_alerts: []}
      - {eval_time: 88m, alertname: LoopLagStep, exp_alerts: []}
      - {eval_time: 95m, alertname: LoopLagCreep, exp_alerts: []}

  - name: a stall that has not ended is a spike
    interval: 30s
    input_series:
      - series: 'looptop_lag_seconds_count{pid="42"}'
        values: "0+3000x200"
      - series: 'looptop_lag_seconds_sum{pid="42"}'
        values: "0+3x200"
      - series: 'looptop_lag_seconds_bucket{pid="42",le="1.0"}'
        values: "0+3000x200"
      - series: 'looptop_current_stall_seconds{pid="42"}'
        values: "0x20 20+30x4"
    alert_rule_test:
      - eval_time: 11m
        alertname: LoopLagSpike
        exp_alerts:
          - exp_labels: {pid: "42", severity: critical}
            exp_annotations:
              summary: "The event loop of pid 42 was blocked for over 1 s."
              action: "Fix the longest stall first: looptop report names its line."

  - name: a jump from 1 to 20 ms is a step, and nothing else
    interval: 30s
    input_series:
      - series: 'looptop_lag_seconds_count{pid="42"}'
        values: "0+3000x200"
      - series: 'looptop_lag_seconds_sum{pid="42"}'
        values: "0+3x139 420+60x60"
      - series: 'looptop_lag_seconds_bucket{pid="42",le="1.0"}'
        values: "0+3000x200"
    alert_rule_test:
      - {eval_time: 69m, alertname: LoopLagStep, exp_alerts: []}
      - eval_time: 80m
        alertname: LoopLagStep
        exp_alerts:
          - exp_labels: {pid: "42", severity: warning}
            exp_annotations:
              summary: "The lag of pid 42 jumped, and has stayed there."
              action: "Look at what changed then, such as traffic, a setting or a new task."
      - {eval_time: 80m, alertname: LoopLagSpike, exp_alerts: []}
      - {eval_time: 95m, alertname: LoopLagCreep, exp_alerts: []}

  - name: slow growth from 1 to 16 ms is creep, and nothing else
    interval: 30s
    input_series:
      - series: 'looptop_lag_seconds_count{pid="42"}'
        values: "0+3000x200"
      - series: 'looptop_lag_seconds_sum{pid="42"}'
        values: "0+3x19 60+8x19 220+13x19 480+18x19 840+23x19 1300+28x19 1860+33x19 2520+38x19 3280+43x19 4140+48x19"
      - series: 'looptop_lag_seconds_bucket{pid="42",le="1.0"}'
        values: "0+3000x200"
    alert_rule_test:
      - {eval_time: 30m, alertname: LoopLagCreep, exp_alerts: []}
      - eval_time: 90m
        alertname: LoopLagCreep
        exp_alerts:
          - exp_labels: {pid: "42", severity: warning}
            exp_annotations:
              summary: "The lag of pid 42 has been growing for an hour."
              action: "Look for a backlog, a leak, or a collection that keeps growing."
      - {eval_time: 90m, alertname: LoopLagStep, exp_alerts: []}
      - {eval_time: 90m, alertname: LoopLagSpike, exp_alerts: []}

  - name: waits that stay stuck raise an alert, and a brief spell does not
    interval: 30s
    input_series:
      - series: 'looptop_stuck_waits{pid="42"}'
        values: "0 0 2 0 0 5x10"
    alert_rule_test:
      - {eval_time: 2m, alertname: LoopWaitsStuck, exp_alerts: []}
      - eval_time: 5m
        alertname: LoopWaitsStuck
        exp_alerts:
          - exp_labels: {pid: "42", severity: critical}
            exp_annotations:
              summary: "5 tasks or requests of pid 42 are stuck."
              action: "Attach with looptop: the Waits tab names the line, and who holds what they wait for."

  - name: a route that fails raises an alert, and neither its neighbour nor clients that cancel at once do
    interval: 30s
    input_series:
      - series: 'looptop_route_requests_total{pid="42",route="GET /pay",outcome="ok"}'
        values: "0+100x9 910+10x10"
      - series: 'looptop_route_requests_total{pid="42",route="GET /pay",outcome="failed"}'
        values: "0x9 90+90x10"
      - series: 'looptop_route_requests_total{pid="42",route="GET /",outcome="ok"}'
        values: "0+100x20"
      - series: 'looptop_route_requests_total{pid="42",route="GET /",outcome="failed"}'
        values: "0+1x20"
      - series: 'looptop_open_findings{pid="42",rule="failing"}'
        values: "0x9 1x10"
      - series: 'looptop_route_requests_total{pid="43",route="GET /suggest",outcome="abandoned"}'
        values: "0+100x20"
      - series: 'looptop_open_findings{pid="43",rule="failing"}'
        values: "0x20"
    alert_rule_test:
      - {eval_time: 4m, alertname: RouteFailing, exp_alerts: []}
      - eval_time: 9m
        alertname: RouteFailing
        exp_alerts:
          - exp_labels: {pid: "42", route: "GET /pay", severity: critical}
            exp_annotations:
              summary: "90% of the requests to GET /pay fail in pid 42."
              action: "Attach with looptop: the finding says whether they fail or are abandoned, and where they stood."
