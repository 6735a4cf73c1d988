---
- name: Name the shard
  ansible.builtin.set_fact:
    isobench_shard: ["{{ isobench_plan.hosts.index(inventory_hostname) + 1 }}", "{{ isobench_plan.hosts | length }}"]

- name: Measure it
  ansible.builtin.import_tasks: run.yml
  vars:
    isobench_job: shard-{{ isobench_plan.run }}
    isobench_command: >-
      {{ ['tune', '--shard', isobench_shard | join('/')]
         + (['--budget', isobench_budget] if isobench_budget else []) }}
    isobench_kept_as: shard-{{ isobench_shard | join('-of-') }}.json.gz
    isobench_failure_kept_as: ""

- name: Note whether it finished
  ansible.builtin.set_fact:
    isobench_measured: "{{ isobench_outcome == 'done' }}"
