---
# Measures each drive model on a few hosts at once, then merges and verifies. See docs/db.md.
# The hosts of the group isobench_candidates must be out of service: a run makes them very slow.
- name: Pick hosts for each drive model
  hosts: isobench_candidates
  gather_facts: false
  become: true
  tasks:
    - name: Pick
      ansible.builtin.import_role:
        name: isobench
        tasks_from: pick

- name: Measure each host
  hosts: isobench_picked
  gather_facts: false
  become: true
  # A host that reboots resumes at once, and not when the others are done.
  strategy: free
  tasks:
    - name: Measure
      ansible.builtin.import_role:
        name: isobench
        tasks_from: measure

- name: Merge and verify each drive's runs
  hosts: isobench_picked
  gather_facts: false
  become: true
  strategy: free
  tasks:
    - name: Conclude
      ansible.builtin.import_role:
        name: isobench
        tasks_from: conclude
