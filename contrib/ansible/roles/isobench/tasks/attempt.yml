---
# Ends when the command does, or the connection is lost.
- name: Get the host back
  when: isobench_outcome == 'pending' and isobench_attempt > 0
  block:
    - name: Wait for the host
      ansible.builtin.wait_for_connection:
        timeout: "{{ isobench_patience_seconds }}"
        sleep: 10
  rescue:
    - name: Give up on the host
      ansible.builtin.set_fact:
        isobench_outcome: lost

- name: Run the command and fetch its result
  when: isobench_outcome == 'pending'
  ignore_unreachable: true
  vars:
    isobench_file: "{{ isobench_state_dir }}/{{ isobench_job }}.json.gz"
    isobench_still_running: 75
  block:
    # raw, since starting Python on a host that is being measured would disturb it.
    - name: Start or resume the command, and wait (a retry means that it is still running)
      ansible.builtin.raw: >-
        {{ (['sh', isobench_state_dir ~ '/run-detached', 'isobench-' ~ isobench_job, isobench_poll_seconds]
            + [isobench_path, '--yes', '--plain', '--dir', isobench_work_dir, '--result', isobench_file]
            + ['--no-mglru'] + isobench_flags + isobench_command) | map('string') | map('quote') | join(' ') }}
      register: isobench_polled
      until: isobench_polled.rc | default(0) != isobench_still_running
      # A week, which is the longest budget.
      retries: "{{ 604800 // isobench_poll_seconds | int }}"
      delay: 1
      timeout: "{{ 2 * isobench_poll_seconds | int }}"
      changed_when: true
      failed_when: isobench_polled.rc | default(-1) not in [0, 1]

    - name: Fetch the result
      ansible.builtin.fetch:
        src: "{{ isobench_file }}"
        dest: "{{ isobench_folder }}/{{ isobench_failure_kept_as if isobench_polled.rc else isobench_kept_as }}"
        flat: true
        fail_on_missing: "{{ isobench_polled.rc == 0 }}"
      register: isobench_fetched
      when: isobench_polled is reachable

    - name: Note how it ended
      ansible.builtin.set_fact:
        isobench_outcome: "{{ 'failed' if isobench_polled.rc else 'done' }}"
        isobench_last_words: "{{ isobench_polled.stdout_lines }}"
      when: isobench_polled is reachable and isobench_fetched is reachable
  rescue:
    - name: Drop the connection
      ansible.builtin.debug:
        msg: The host did not answer in time, or was going down.
