#!/usr/bin/env bats
# The script that downloads corpora, against a mirror in a local folder.

load helpers

fetch() {
    MIRROR=file://$PWD/mirror LIST=list "$BATS_TEST_DIRNAME/../../examples/fetch-data" data "$@"
}

@test "files are stored as their names say, once, and only with the right checksum" {
    command -v curl || skip "curl is not installed"
    mkdir mirror
    echo text >mirror/plain
    gzip <mirror/plain >mirror/packed.gz
    sum=$(sha256sum <mirror/plain | cut -c 1-64)
    printf '%s\n' '# a comment' "a/one.gz $sum github/plain" "b/two $sum github/packed.gz" \
        "d/model $sum hub/plain" >list
    fetch
    [[ $(gzip -d <data/a/one.gz) == text && $(<data/b/two) == text && ! -e data/d ]]
    fetch d/
    [[ $(<data/d/model) == text ]]
    fails 1 'no source is known for e/' fetch e/

    echo changed >mirror/plain
    fetch
    echo "c/three $sum github/plain" >>list
    fails 1 'plain: wrong SHA-256' fetch
    [[ ! -e data/c/three ]]
}
