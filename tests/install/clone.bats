#!/usr/bin/env bats
# Installation from a clone.

load stranger

@test "clang builds a clone, and the installed tools need nothing of it" {
    git clone -q --no-hardlinks "$REPOSITORY" lmpipe
    installs_and_runs lmpipe clang
}
