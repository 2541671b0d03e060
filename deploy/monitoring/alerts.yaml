# A Prometheus rule file. For the Prometheus Operator, this is the spec of a PrometheusRule.
groups:
  - name: capwasm
    rules:
      - alert: CapwasmAbsent
        expr: absent(capwasm_tasks)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No capwasm host is being scraped.
      - alert: CapwasmHasNoLeader
        expr: max by (name) (leader_election_master_status{name=~"capwasm([.].+)?"}) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No host is renewing the Lease {{ $labels.name }}, so nothing is reconciled.
      - alert: CapwasmPluginNotReady
        expr: min by (job, plugin, track) (capwasm_plugin_ready{reason!="Promoted"}) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The wanted {{ $labels.track }} revision of {{ $labels.plugin }} does not run.
          description: The conditions of its WasmPlugin say why.
      - alert: CapwasmPluginFaults
        expr: >-
          sum by (job, plugin, revision) (
            increase(capwasm_plugin_traps_total[10m])
            + increase(capwasm_plugin_limits_exceeded_total[10m])
          ) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.plugin }} ({{ $labels.revision }}) keeps trapping or passing a limit."
          description: Look for events with the reason PluginTrapped or PluginLimitExceeded.
      - alert: CapwasmReconcileErrors
        expr: >-
          sum by (job, plugin, controller) (rate(controller_runtime_reconcile_errors_total{plugin!=""}[10m]))
          / sum by (job, plugin, controller) (rate(controller_runtime_reconcile_total{plugin!=""}[10m]))
          > 0.5
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Most passes of {{ $labels.plugin }} over {{ $labels.controller }} fail.
      - alert: CapwasmQueueNeverEmpties
        expr: min_over_time(workqueue_depth{plugin!=""}[15m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.plugin }} does not keep up with {{ $labels.controller }}."
          description: Look for slow calls, then at the kind's concurrency, --slots and --kube-api-qps.
