#!/usr/bin/env bats
# Installation from what `make dist` packs.

load stranger

@test "gcc builds the archive, and the installed tools need nothing of it" {
    env -u MAKEFLAGS make -s -C "$REPOSITORY" dist BUILD="$BATS_TEST_TMPDIR"
    tar -xf "$BATS_TEST_TMPDIR"/lmpipe-*.tar.gz
    installs_and_runs lmpipe-* gcc
}
