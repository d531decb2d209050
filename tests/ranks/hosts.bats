#!/usr/bin/env bats
# Two hosts, played by two network namespaces that are joined to each other and to nothing else.

load ranks

teardown() {
    for host in "${hosts[@]}"; do
        ip netns delete "$host"
    done
}

make_hosts() {
    local number names=("lmpipe-$$-1" "lmpipe-$$-2")
    hosts=()
    for host in "${names[@]}"; do
        ip netns add "$host" || return
        hosts+=("$host")
    done
    ip -n "${hosts[0]}" link add wire type veth peer name wire netns "${hosts[1]}" || return
    for number in 1 2; do
        ip -n "${hosts[number - 1]}" address add "192.0.2.$number/24" dev wire
        ip -n "${hosts[number - 1]}" link set wire up
        ip -n "${hosts[number - 1]}" link set lo up
    done
}

@test "processes on two hosts follow one's curve, over TCP" {
    ((EUID == 0)) || skip "making network namespaces needs root"
    make_hosts || skip "this system does not let us make network namespaces"
    # mpirun calls this in place of ssh.
    cat >remote-shell <<END
#!/bin/sh
shift
exec ip netns exec ${hosts[1]} unshare --uts sh -c "hostname second; \$*"
END
    chmod +x remote-shell
    job 0 alone --steps 20 shards
    ip netns exec "${hosts[0]}" timeout 60 mpirun --host 192.0.2.1:1,192.0.2.2:2 -x ASAN_OPTIONS \
        --mca plm rsh --mca plm_rsh_agent "$PWD/remote-shell" --mca oob_tcp_if_include wire \
        --mca btl self,vader,tcp --mca btl_tcp_if_include wire \
        "$BUILD/bin/train" "${JOB[@]}" -o shared --steps 20 shards
    same_curve alone shared
    # Each step's gradient of some 15,000 floats must have crossed, or a third of it at least.
    (($(ip netns exec "${hosts[1]}" cat /sys/class/net/wire/statistics/tx_bytes) > 20 * 20000))
}
