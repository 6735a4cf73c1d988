#!/bin/bash
# Runs in the guest. Reads scripts from the test, each ended by a line END, and answers with their
# output and a line EXIT CODE.
port=/dev/virtio-ports/agent
until [[ -e $port ]]; do sleep 0.2; done
exec <>$port >&0
udevadm settle
systemctl is-system-running --wait >/dev/null
cd /root || exit
echo "EXIT 0"
while IFS= read -r line; do
    if [[ $line != END ]]; then
        script+=$line$'\n'
        continue
    fi
    bash -c "$script" </dev/null >/run/agent.out 2>&1
    code=$? script=
    cat /run/agent.out
    printf '\nEXIT %s\n' $code
done
