#!/usr/bin/env bats
# tests/run and strict.bash: a program that fails after writing its output fails the suite.
# shellcheck disable=SC2016 # the quoted lines are tests for another bats

load helpers

# run_suite STATUS LINE...: gives tests/run a suite with a test for each line, and expects that
# status. `late` prints a word and then dies.
run_suite() {
    printf '%s\n' '#!/bin/sh' 'echo word' 'kill -KILL $$' >late
    chmod +x late
    {
        printf 'load %q\n' "$BATS_TEST_DIRNAME/helpers"
        printf '%s\n' "${@:2}" | awk '{ print "@" "test case" NR " {\n" $0 "\n}" }'
    } >inner.bats
    # Without the outer bats's variables, or its private commands on PATH.
    run "-$1" env -i PATH="$PWD:${PATH//"$BATS_LIBEXEC:"/}" BUILD="$BUILD" \
        "$BATS_TEST_DIRNAME/../run" inner.bats
}

@test "a late death is noticed in a pipeline, a substitution and the background" {
    run_suite 1 'late | cat' 'cmp <(late) <(echo word)' '[[ $(late) == word ]]' \
        'echo "$(late | cat)"' 'f() { late; }; f & wait' 'cat < <(late)'
    [[ $output == *'not ok 1 case1'* ]]
    for n in 2 3 4 5 6; do
        grep "inner.bats:$((3 * n)): exit status 137.* \"case$n\"" <<<"$output"
    done
}

@test "an expected failure, and SIGPIPE in a substitution, are not reported" {
    run_suite 0 'run -137 late' '[[ $(late || true) == word ]]' 'fails 1 "" false' \
        'yes | head -n 1' '[[ $(seq 1000000 | head -n 1) == 1 ]]'
}

@test "each sanitizer's report is shown and fails the suite, even if the test ignores all else" {
    [[ ${SANITIZE:-} ]] || skip "needs SANITIZE=1"
    cat >faulty.c <<'END'
#include <limits.h>
#include <stdlib.h>
int main(int argc, char **argv)
{
    char *volatile bytes = malloc(1);
    switch (argv[1][0]) {
    case 'a': abort();
    case 'h': return bytes[argc];
    case 'i': return INT_MAX - 1 + argc;
    }
    bytes = NULL;
}
END
    "${CC:-cc}" -fsanitize=address,undefined -fno-sanitize-recover=all -o faulty faulty.c
    run_suite 1 'for fault in abort heap integer leak; do faulty $fault 2>/dev/null || true; done'
    for report in ABRT heap-buffer-overflow signed-integer-overflow 'detected memory leaks'; do
        [[ $output == *"$report"* ]]
    done
}
