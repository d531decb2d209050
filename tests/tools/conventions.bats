#!/usr/bin/env bats
# What every tool does alike, and installation.
# shellcheck disable=SC2317 # each_tool calls the functions that look unreachable

load helpers

repository=$BATS_TEST_DIRNAME/../..

each_tool() {
    local path
    for path in "$BUILD"/bin/*; do
        [[ ${path##*/} == eval ]] || "$1" "${path##*/}"
    done
}

@test "each page lists exactly the options that --help does" {
    compare() {
        "$1" --help | sed -nE 's/^  (-(.),|   ) --([a-z0-9-]+).*/\3 \2/p' | sort >from-help
        sed -nE 's/^\.It Fl ((.) , Fl )?-([a-z0-9-]+).*/\3 \2/p' "$repository/man/$1.1" | sort -u >from-page
        grep -q '^help h$' from-help
        diff from-help from-page
    }
    each_tool compare
}

@test "--help has an example, and --version names the tool" {
    check() {
        "$1" --help | grep -A1 '^Example:' | grep "$1"
        [[ $("$1" --version) =~ ^$1\ \(lmpipe\)\ [0-9]+\.[0-9]+\.[0-9]+$ ]]
    }
    each_tool check
}

@test "bad usage exits 2 with one line" {
    check() {
        fails 2 "^$1: unknown option --hel; see '$1 --help'" "$1" --hel
        fails 2 "^$1: --quiet takes no value" "$1" --quiet=1
    }
    each_tool check
    fails 2 "^train: --steps needs a value" train shards --steps
    fails 2 "^train: --steps: expected a whole number.* not '1o'" train --steps 1o shards
}

@test "a failed write to stdout is an error" {
    check() {
        # shellcheck disable=SC2016
        fails 1 "stdout: cannot write: No space" sh -c '"$0" --help >/dev/full' "$1"
    }
    each_tool check
}

@test "control characters in a file's name do not reach the terminal" {
    fails 1 '^tok: a\\x1b\[2J\\x0a\\u009bb: No such file' tok $'a\e[2J\n\xc2\x9bb'
}

@test "the pipeline learns a text, and continues it" {
    yes 'ROMEO: But, soft! what light' | head -c 6000 >input.txt
    tok <input.txt | shard |
        xargs train --layers 1 --width 32 --context 16 --batch 8 --steps 150 --lr 0.01 |
        xargs sample -p 'ROMEO:' -t 0 -n 22 >continuation
    [[ $(<continuation) == ' But, soft! what light' ]]
}

@test "an installation works wherever it is moved, and uninstalls cleanly" {
    # -o keeps make from building anything, and so from minding how the build was configured.
    make_here() {
        env -u MAKEFLAGS -u SANITIZE make -s -C "$repository" -o all \
            BUILD="$(realpath --relative-to "$repository" "$BUILD")" \
            NVCC= DESTDIR="$PWD/a'b c" PREFIX=/opt "$1"
    }
    make_here install
    mv "a'b c/opt" moved
    ldd moved/bin/tok | grep "$PWD/moved/"
    [[ $(echo text | moved/bin/tok | moved/bin/tok -d) == text ]]
    [[ -f moved/share/man/man1/eval.1 && -f moved/share/man/man5/lmpipe-checkpoint.5 ]]

    printf '%s\n' '#include <stdio.h>' '#include <tensor/status.h>' \
        'int main(void) { return puts(tn_version()) < 0; }' >version.c
    # shellcheck disable=SC2046
    "${CC:-cc}" ${SANITIZE:+-fsanitize=address,undefined} version.c -o version \
        $(PKG_CONFIG_PATH=$PWD/moved/lib/pkgconfig pkg-config --cflags --libs libtensor)
    [[ $(tok --version) == *" $(./version)" ]]

    mv moved "a'b c/opt"
    make_here uninstall
    [[ -z $(find "a'b c" ! -type d) ]]
}
