---
# Alerts on the metrics of `isobench metrics`. See docs/monitoring.md.
groups:
  - name: isobench
    rules:
      # Each of a disk's two times overstates how busy it was, so the lesser counts.
      - alert: IocostOverThrottling
        expr: |
          (
            rate(isobench_cgroup_wait_seconds_total[2m]) > 0.25
            and isobench_cgroup_protected == 1
          )
          and ignoring (cgroup)
          (
            rate(isobench_disk_busy_seconds_total[2m]) < 0.5
            or rate(isobench_disk_io_seconds_total[2m]) < 0.5
          )
        for: 3m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.cgroup }} waits for iocost while {{ $labels.device }} is mostly idle"
          description: The disk's model may be too low. `isobench verify --live` shows what it costs.

      - alert: IocostProtectedCgroupInDebt
        expr: |
          rate(isobench_cgroup_delay_seconds_total[2m]) > 0.1
          and isobench_cgroup_protected == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "iocost slows {{ $labels.cgroup }} for its debt on {{ $labels.device }}"
          description: It swaps or writes metadata beyond its share. Give it more memory, or a higher MemoryLow.

      - alert: IocostVrateAtFloor
        expr: |
          isobench_iocost_vrate_ratio <= 1.01 * isobench_iocost_vrate_min_ratio
          and isobench_iocost_vrate_min_ratio < isobench_iocost_vrate_max_ratio
          and rate(isobench_iocost_usage_seconds_total[2m]) > 0.5
        for: 15m
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.device }} misses its latency target even at the lowest vrate"
          description: The drive has slowed, or its model is too high. Measure it again with `isobench tune`.

      - alert: IocostSetUpMistake
        expr: isobench_mistakes > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The IO protection has a mistake: {{ $labels.kind }}"
          description: "`isobench status` on that machine explains it, and gives the fix."

      - alert: IocostServiceNotProtected
        expr: max without (verdict) (isobench_service_verdict{verdict=~"at-risk|not-protected"}) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.cgroup }} is at risk, or not protected"
          description: "`isobench status` on that machine gives the reason and the fix."
