---
# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: only a protected cgroup that waits on an idle disk is over-throttled
    interval: 1m
    input_series:
      - {series: 'isobench_cgroup_wait_seconds_total{device="idle",cgroup="/db"}', values: 0+54x10}
      - {series: 'isobench_cgroup_protected{device="idle",cgroup="/db"}', values: 1x10}
      - {series: 'isobench_cgroup_wait_seconds_total{device="idle",cgroup="/calm"}', values: 0+6x10}
      - {series: 'isobench_cgroup_protected{device="idle",cgroup="/calm"}', values: 1x10}
      - {series: 'isobench_cgroup_wait_seconds_total{device="idle",cgroup="/backup"}', values: 0+60x10}
      - {series: 'isobench_cgroup_protected{device="idle",cgroup="/backup"}', values: 0x10}
      - {series: 'isobench_disk_busy_seconds_total{device="idle"}', values: 0+60x10}
      - {series: 'isobench_disk_io_seconds_total{device="idle"}', values: 0+6x10}
      - {series: 'isobench_cgroup_wait_seconds_total{device="busy",cgroup="/db"}', values: 0+54x10}
      - {series: 'isobench_cgroup_protected{device="busy",cgroup="/db"}', values: 1x10}
      - {series: 'isobench_disk_busy_seconds_total{device="busy"}', values: 0+57x10}
      - {series: 'isobench_disk_io_seconds_total{device="busy"}', values: 0+600x10}
    alert_rule_test:
      - {eval_time: 2m, alertname: IocostOverThrottling, exp_alerts: []}
      - eval_time: 8m
        alertname: IocostOverThrottling
        exp_alerts:
          - exp_labels: {severity: warning, device: idle, cgroup: /db}
            exp_annotations:
              summary: /db waits for iocost while idle is mostly idle
              description: The disk's model may be too low. `isobench verify --live` shows what it costs.

  - name: debt matters only for a protected cgroup
    interval: 1m
    input_series:
      - {series: 'isobench_cgroup_delay_seconds_total{device="sda",cgroup="/db"}', values: 0+30x10}
      - {series: 'isobench_cgroup_protected{device="sda",cgroup="/db"}', values: 1x10}
      - {series: 'isobench_cgroup_delay_seconds_total{device="sda",cgroup="/leak"}', values: 0+30x10}
      - {series: 'isobench_cgroup_protected{device="sda",cgroup="/leak"}', values: 0x10}
    alert_rule_test:
      - eval_time: 9m
        alertname: IocostProtectedCgroupInDebt
        exp_alerts:
          - exp_labels: {severity: warning, device: sda, cgroup: /db}
            exp_annotations:
              summary: iocost slows /db for its debt on sda
              description: It swaps or writes metadata beyond its share. Give it more memory, or a higher MemoryLow.

  - name: a pinned vrate is not at its floor
    interval: 1m
    input_series:
      - {series: 'isobench_iocost_vrate_ratio{device="slow"}', values: 0.6x20}
      - {series: 'isobench_iocost_vrate_min_ratio{device="slow"}', values: 0.6x20}
      - {series: 'isobench_iocost_vrate_max_ratio{device="slow"}', values: 1x20}
      - {series: 'isobench_iocost_usage_seconds_total{device="slow"}', values: 0+55x20}
      - {series: 'isobench_iocost_vrate_ratio{device="pinned"}', values: 1x20}
      - {series: 'isobench_iocost_vrate_min_ratio{device="pinned"}', values: 1x20}
      - {series: 'isobench_iocost_vrate_max_ratio{device="pinned"}', values: 1x20}
      - {series: 'isobench_iocost_usage_seconds_total{device="pinned"}', values: 0+55x20}
    alert_rule_test:
      - eval_time: 19m
        alertname: IocostVrateAtFloor
        exp_alerts:
          - exp_labels: {severity: info, device: slow}
            exp_annotations:
              summary: slow misses its latency target even at the lowest vrate
              description: The drive has slowed, or its model is too high. Measure it again with `isobench tune`.

  - name: a mistake has to last
    interval: 1m
    input_series:
      - {series: 'isobench_mistakes{kind="bfq"}', values: 1x20}
      - {series: 'isobench_mistakes{kind="drifted"}', values: 0x14 1x5}
    alert_rule_test:
      - eval_time: 19m
        alertname: IocostSetUpMistake
        exp_alerts:
          - exp_labels: {severity: warning, kind: bfq}
            exp_annotations:
              summary: "The IO protection has a mistake: bfq"
              description: "`isobench status` on that machine explains it, and gives the fix."

  - name: a service that is stopped, or at risk for a moment, raises no alarm
    interval: 1m
    input_series:
      - {series: 'isobench_service_verdict{cgroup="/db",verdict="at-risk"}', values: 1x2 0x7}
      - {series: 'isobench_service_verdict{cgroup="/db",verdict="not-protected"}', values: 0x2 1x7}
      - {series: 'isobench_service_verdict{cgroup="/burst",verdict="at-risk"}', values: 0x4 1x2 0x3}
      - {series: 'isobench_service_verdict{cgroup="/stopped",verdict="cannot-tell"}', values: 1x10}
    alert_rule_test:
      - eval_time: 7m
        alertname: IocostServiceNotProtected
        exp_alerts:
          - exp_labels: {severity: warning, cgroup: /db}
            exp_annotations:
              summary: /db is at risk, or not protected
              description: "`isobench status` on that machine gives the reason and the fix."
