#!/usr/bin/env bats
# The script that downloads the peer checks' corpora, against a mirror in a local folder.

load helpers

fetch() {
    MIRROR=file://$PWD/mirror LIST=list "$BATS_TEST_DIRNAME/../peers/fetch-data" data
}

@test "files are stored as their names say, once, and only with the right checksum" {
    command -v curl || skip "curl is not installed"
    mkdir mirror
    echo text >mirror/plain
    gzip <mirror/plain >mirror/packed.gz
    sum=$(sha256sum <mirror/plain | cut -c 1-64)
    printf '%s\n' '# a comment' "a/one.gz $sum plain" "b/two $sum packed.gz" >list
    fetch
    [[ $(gzip -d <data/a/one.gz) == text && $(<data/b/two) == text ]]

    echo changed >mirror/plain
    fetch
    echo "c/three $sum plain" >>list
    fails 1 'plain: wrong SHA-256' fetch
    [[ ! -e data/c/three ]]
}
