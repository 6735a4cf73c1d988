---
# Gives every disk of every host its parameters from a drive database, and protects the named units. See docs/db.md.
- name: Apply a database's iocost parameters
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Apply
      ansible.builtin.import_role:
        name: isobench
        tasks_from: apply
