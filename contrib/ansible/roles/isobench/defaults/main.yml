---
# On the controller, a relative path starts from the playbook's folder.

# The binary to give to the hosts, on the controller, which also runs it to merge.
isobench_binary: /usr/local/bin/isobench
# Where it goes on the hosts.
isobench_path: /usr/local/bin/isobench

# tune.yml

# Gets a folder for each drive, on the controller.
isobench_results: isobench-results
isobench_hosts_per_drive: 4
# The disk under it is the one measured.
isobench_work_dir: /var/lib/isobench
# Each run's --budget, such as 45m; empty for the default.
isobench_budget: ""
# More flags for doctor, tune and verify, such as [--quick].
isobench_flags: []
isobench_verify: true
# Keeps the results on each host, so that a run can resume.
isobench_state_dir: /var/lib/isobench-fleet
# A connection that is silent for twice this long counts as lost.
isobench_poll_seconds: 300
# How long to wait for a lost host, and how often.
isobench_patience_seconds: 900
isobench_reconnections: 5

# apply.yml

# The folder that `isobench db build` wrote, on the controller.
isobench_database: site
# Empty for the one that each drive's entry recommends.
isobench_solution: ""
isobench_persist: true
# Whether the governor learns each disk. It needs no database, and starts from one that is there.
isobench_adapt: false
# What to protect, and what yields to it: units, or names such as container:db. With neither, only the parameters are set.
isobench_services: []
isobench_background: []
# Each service's --memory-low, such as 4G; empty for the default.
isobench_memory_low: ""
# More flags for apply or protect, such as [--any-firmware].
isobench_apply_flags: []
