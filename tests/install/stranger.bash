# An ordinary user, whose home has a space in its name.

load ../tools/helpers

REPOSITORY=$(realpath "$BATS_TEST_DIRNAME/../..")
export REPOSITORY

setup() {
    git -C "$REPOSITORY" cat-file -e HEAD || skip "this is not a git checkout"
    home=$(mktemp -d -t 'a home.XXXXXX')
    cd "$home" || return
}

teardown() {
    [[ -z ${home:-} ]] || rm -rf "$home"
}

as_user() {
    local become=()
    if ((EUID == 0)); then
        chown -R 65534:65534 "$home"
        become=(setpriv --reuid 65534 --regid 65534 --clear-groups)
    fi
    "${become[@]}" env -i HOME="$home" PATH="$home/my tools/bin:/usr/bin:/bin" "$@"
}

# installs_and_runs SOURCE COMPILER
installs_and_runs() {
    as_user make -s -C "$1" install CC="$2" CFLAGS=-O1 WERROR=-Werror PREFIX="$home/my tools"
    rm -rf "$1"
    for plugin in "$home/my tools/lib/lmpipe/"*.so; do
        [[ ! -e $plugin || $(as_user ldd "$plugin") != *'not found'* ]]
    done
    yes 'ROMEO: But, soft! what light' | head -c 6000 >input.txt
    as_user bash -e -o pipefail <<'END'
tok < input.txt | shard | xargs train --layers 1 --width 32 --context 16 --batch 8 --steps 150 |
    xargs sample -p 'ROMEO:' -t 0 -n 22 >continuation
ckpt-convert --dtype bf16 run/best.safetensors small.safetensors
echo ROMEO: | chat -t 0 -n 5 small.safetensors >reply
ckpt-eval small.safetensors shards | grep ^loss
train-plot --table run | grep ^run
END
    [[ $(<continuation) == ' But, soft! what light' && $(<reply) == *But,* ]]
}
