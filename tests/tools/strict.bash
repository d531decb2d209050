# Makes every failing command count, wherever it stands. helpers.bash loads this for all suites.
#
# With pipefail, bats notices a failure anywhere in a pipeline. But nobody looks at the status of
# <(...), of $(...) in an argument or in [[ ]], or of a function in the background. They do inherit
# the ERR trap, which therefore writes a report of each failure in a subshell, and tests/run fails a
# suite that has reports. A failure that the test expects, with `run`, `fails`, `if` or `||`, sets
# off no trap.
#
# A reader that stops early, as in `| head` or `| grep -q`, may kill the writer with SIGPIPE and so
# fail the pipeline. Use `sed -n 1,5p`, plain `grep`, or a file.

set -o pipefail

# report_subshell_failure "STATUS...": those of a pipeline's commands. 141 is SIGPIPE.
report_subshell_failure() {
    if ((BASHPID != $$)) && [[ ! $1 =~ ^((0|141) ?)+$ ]]; then
        local file=${BASH_SOURCE[1]/#"$BATS_TEST_SOURCE"/"$BATS_TEST_FILENAME"} # bats runs a copy
        echo "${file##*/}:${BASH_LINENO[0]}: exit status $1 in a subshell of" \
            "\"${BATS_TEST_DESCRIPTION:-setup_file}\"" >>"${REPORTS:-/dev}/stderr"
    fi
}

# bats's own handler must come first, or it names the wrong line. $_ is its argument.
trap_subshell_failures() {
    trap 'bats_error_trap "${PIPESTATUS[*]}"; report_subshell_failure "$_"' ERR
}

# For setup_file, bats has set its traps by now. For a test it sets them later, and has no hook.
trap_subshell_failures
eval "original_$(declare -f bats_setup_tracing)"
bats_setup_tracing() {
    original_bats_setup_tracing
    trap_subshell_failures
}

# SIGPIPE is the only way for yes to end, and so no failure.
yes() {
    command yes "$@" || true
}
