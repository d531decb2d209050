#!/usr/bin/env bats
# sample, with an encoder-decoder that knows a few translations by heart.

load helpers

setup_file() {
    export model=$BATS_FILE_TMPDIR/run/final.safetensors
    export en=$BATS_FILE_TMPDIR/en de=$BATS_FILE_TMPDIR/de
    cd "$BATS_FILE_TMPDIR" || return
    printf '%s\n' one 'it is a big dog' five two >en
    printf '%s\n' eins 'es ist ein Hund' fünf $'zw\\\tei' >de
    tok --pairs en de | shard -q --val 0 |
        xargs train -q --arch encdec --layers 1 --width 32 --context 16 --dropout 0 --batch 4 \
            --steps 150 --warmup 20 --lr 0.01 --threads 1
    sed -i 's/\\\t/\\\\\\t/' de
}

translate() {
    sample "$model" --threads 1 "$@"
}

@test "each line is translated, in order, with or without a beam" {
    for choice in --lines --beam={1,5,70}; do
        translate "$choice" < <(for _ in {1..10}; do cat "$en"; done) >out 2>errors
        for _ in {1..10}; do cat "$de"; done | cmp - out
        [[ ! -s errors ]]
    done
    translate -p five | cmp - <(echo fünf)
}

@test "its output is what --task bleu reads" {
    printf '%s\n' eins 'es ist ein Hund' fünf $'zw\\\tei' >reference
    translate --beam 5 <"$en" | ckpt-eval --task bleu --ref reference >scores
    [[ $(<scores) == $'bleu\t100.000000\nchrf\t100.000000' ]]
}

@test "empty lines stay, and CRLF, a byte-order mark and gzip change nothing" {
    for choice in '' --beam=3; do
        printf '\xef\xbb\xbf\r\none\r\n\r\n\r\nfive' | gzip | translate $choice |
            cmp - <(printf '\neins\n\n\nfünf\n')
    done
    translate </dev/null | cmp - /dev/null
}

@test "it is greedy unless asked to draw, and so is a beam of 1" {
    prose 600 | fold -w 15 >unseen
    translate -q --precision fp32 <unseen >default
    translate -q --precision fp32 -t 0 <unseen | cmp - default
    translate -q --precision fp32 --beam 1 <unseen | cmp - default
    translate -q --precision fp32 --top-k 50 --seed 1 <unseen >drawn
    run ! cmp -s drawn default
}

@test "a line's search gives the same alone and among others" {
    { echo a && prose 100 && echo; } | fold -w 15 >unseen
    translate -q --precision fp32 --beam 4 <unseen >together
    while IFS= read -r line; do
        translate -q --precision fp32 --beam 4 -p "$line"
    done <unseen | cmp - together
}

@test "a source that is too long loses its end, is skipped or is refused" {
    printf 'one\nit is a big dog, five\ntwo\n' >long
    translate --beam 2 <long 2>errors | sed -n 2p | grep -x 'es ist ein Hund'
    grep -q 'truncated 1 source longer than the context of 16' errors
    [[ $(translate --too-long skip <long) == $'eins\n\nzw'* ]]
    fails 1 'stdin:2: 22 tokens do not fit the context of 16' translate --too-long error <long >out
    [[ $(<out) == eins ]]
}

@test "a translation that does not end in time is cut off, with a warning" {
    for choice in '' --beam=2; do
        [[ $(head -n 2 "$en" | translate $choice -n 6 2>errors) == $'eins\nes ist' ]]
        grep -q 'cut off 1 translation that had not ended after 6 tokens' errors
        [[ $(translate $choice -p one -n 1000 --ignore-eot --ids | wc -w) == 16 ]]
    done
}

@test "streams go in and out, and --echo is refused" {
    [[ $(printf 'one\nfive\n' | tok --split line | translate --stream --beam 2 | tok -d) == eins*fünf* ]]
    fails 2 'echo does not apply to an encoder-decoder' translate --echo <"$en"
}
