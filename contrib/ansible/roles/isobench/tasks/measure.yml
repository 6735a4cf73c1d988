---
- name: Search for the cliff
  ansible.builtin.import_tasks: run.yml
  vars:
    isobench_job: run-{{ isobench_plan.run }}
    isobench_command: "{{ ['tune'] + (['--budget', isobench_budget] if isobench_budget else []) }}"
    isobench_kept_as: run-{{ isobench_plan.hosts.index(inventory_hostname) + 1 }}.json.gz
    # A search that found no answer, or whose answer failed, has to count against those of the other hosts.
    isobench_failure_kept_as: "{{ isobench_kept_as }}"

- name: Note whether it finished
  ansible.builtin.set_fact:
    isobench_measured: "{{ isobench_outcome == 'done' }}"
