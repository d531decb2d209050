#!/usr/bin/env bats
# shard, as a user runs it. tests/unit/shards_test.c has the finer points of the parts.

load helpers

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    prose 200003 >text
    tok <text >stream
    echo earlier | tok >earlier
    tok --train 259 text >bytes.json 2>/dev/null
}

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    mkdir work
    cd work || return
    text=$BATS_FILE_TMPDIR/text stream=$BATS_FILE_TMPDIR/stream
    earlier=$BATS_FILE_TMPDIR/earlier vocab=$BATS_FILE_TMPDIR/bytes.json
}

# info NAME [DIR]
info() {
    shard --info "${2:-shards}" | awk -F'\t' -v name="$1" '$1 == name { print $2 }'
}

only_the_earlier_directory_is_here() {
    shard --cat shards | cmp - "$earlier"
    [[ $(ls -A) == shards ]]
}

# Starts a shard that has written some tokens and waits for more. Sets `pid`; descriptor 7 feeds it.
start_stalled() {
    mkfifo ../pipe
    env --default-signal=HUP shard -q --size 1000 <../pipe >../printed 3>&- &
    pid=$!
    exec 7>../pipe
    head -c 140000 "$stream" >&7
    for _ in {1..1000}; do
        [[ ! -e shards.partial/new/tokens-00065.bin ]] || return 0
        sleep 0.02
    done
    return 1
}

# on_terminal COMMAND: the exit status and the output of a command whose stdin and stdout are one.
on_terminal() {
    command -v script >/dev/null || skip "script(1) is not installed"
    run script -qec "$1" /dev/null </dev/null
}

@test "it prints the path alone, and holds out exactly the last tenth" {
    [[ $(shard <"$stream") == shards ]]
    shard --cat --part train shards | tok -d | cmp - <(head -c 180002 "$text")
    shard --cat --part val shards | tok -d | cmp - <(tail -c 20001 "$text")
    [[ $(shard -q -o a/b/c --val 0 - <"$stream" 2>&1) == a/b/c ]]
    [[ $(info val_tokens a/b/c) == 0 ]]
}

@test "--info counts tokens, documents and files" {
    printf 'abc' >one
    printf 'defghi' >two
    tok one two | shard --val 0.2 --size 4
    shard --info shards | grep -v fingerprint | tr '\t\n' '= ' >found
    [[ $(<found) == 'content=text vocabulary=259 split=last files=3 tokens=10 train_tokens=8 train_documents=2 val_tokens=2 val_documents=1 ' ]]
}

@test "--cat gives back the original stream, for text, conversations and pairs" {
    tok --split line "$text" >lines
    seq 30 | sed 's/.*/{"instruction": "say &", "output": "&"}/' | tok --chat >chat
    tok --pairs <(seq 30) <(seq 101 130) >pairs
    for input in "$stream" lines chat pairs; do
        shard --size 70000 <"$input"
        shard --cat shards | cmp - "$input"
    done
    [[ "$(info content) $(info train_documents) $(info val_documents)" == 'pairs 27 3' ]]
}

@test "the same input gives the same files, gzipped or not" {
    shard -o a <"$stream"
    gzip -1 <"$stream" | shard -o b
    diff -r a b
}

@test "joined streams are one, unless their tokenizers differ" {
    cat "$earlier" "$earlier" | shard --val 0
    [[ "$(info tokens) $(info train_documents)" == '17 2' ]]
    tok --train 270 "$text" >other.json
    echo other | tok -v other.json | cat "$earlier" - >joined
    fails 1 '^shard: stdin: joins streams that have different tokenizers' shard <joined
}

@test "--by-hash keeps a document on its side as data grows, and duplicates together" {
    seq 1000 | tok --split line | shard -o small --by-hash --val 0.2
    { seq 2000 -1 1 && seq 1000; } | tok --split line | shard -o large --by-hash --val 0.2
    documents() {
        shard --cat --part "$2" "$1" | tok -d | sort -u
    }
    [[ -z $(comm -12 <(documents large train) <(documents large val)) ]]
    [[ -z $(comm -23 <(documents small val) <(documents large val)) ]]
    [[ -z $(comm -23 <(documents small train) <(documents large train)) ]]
    near "$(documents small val | grep -c '^[0-9]*$')" 200 50
    (($(info val_documents large) + $(info train_documents large) == 3000))
}

@test "a part that comes out empty is warned of" {
    run -0 shard -q --by-hash <"$stream"
    [[ $output == *'part is empty; --by-hash needs many documents'* ]]
}

@test "memory does not grow with a document, nor with their number" {
    [[ -z $SANITIZE ]] || skip "the sanitizers need more address space"
    within_32_mib() {
        (ulimit -v 32768 && exec shard -q "$@")
    }
    head -c 20000000 /dev/zero | tok | within_32_mib --by-hash
    [[ $(info tokens) == 20000000 ]]
    yes | head -n 4500000 | tok --split line | within_32_mib --val 0
    [[ $(info train_documents) == 4500000 ]]
    within_32_mib --check shards
}

@test "input that is not a whole stream is explained, and changes nothing" {
    shard <"$earlier"
    fails 1 '^shard: stdin: is empty' shard </dev/null
    fails 1 '^shard: stdin: holds no tokens' shard < <(tok </dev/null)
    fails 1 '^shard: stdin: not a token stream.*run it through tok' shard <"$text"
    fails 1 'run it through tok' shard < <(gzip <"$text")
    fails 1 'Git LFS pointer' shard <<<'version https://git-lfs.github.com/spec/v1'
    fails 1 'cut short' shard < <(head -c -1 "$stream")
    fails 1 'cut short' shard < <(head -c -28 "$stream")
    cp "$stream" ../damaged
    damage ../damaged 300000
    fails 1 'damaged.*wrong checksum' shard <../damaged
    only_the_earlier_directory_is_here
}

@test "a full disk leaves the earlier directory, and no litter" {
    shard <"$earlier"
    fails 1 '^shard: shards/tokens-00000.bin: cannot write' with_file_limit 100 shard <"$stream"
    fails 1 '^shard: shards/manifest: cannot write' with_file_limit 1 shard <"$earlier"
    fails 1 '^shard: shards: cannot write' with_file_limit 100 shard --by-hash \
        < <(cat "$text" "$text" | tok)
    only_the_earlier_directory_is_here
    fails 1 '^shard: stdout: cannot write' sh -c 'shard --cat shards >/dev/full'
}

@test "a signal ends it at once, even while it waits for input, and leaves no litter" {
    shard <"$earlier"
    for signal in TERM HUP; do
        start_stalled
        kill -"$signal" "$pid"
        wait "$pid" || ended=$?
        [[ $ended == $((128 + $(kill -l "$signal"))) && ! -s ../printed ]]
        only_the_earlier_directory_is_here
        rm ../pipe
    done
}

@test "what SIGKILL leaves is reclaimed by the next run" {
    shard <"$earlier"
    start_stalled
    kill -KILL "$pid"
    wait "$pid" || true
    shard --cat shards | cmp - "$earlier"
    shard <"$earlier"
    only_the_earlier_directory_is_here
}

@test "a second writer is refused, and the first is none the worse" {
    start_stalled
    fails 1 '^shard: shards: another process is writing it' shard <"$earlier"
    tail -c +140001 "$stream" >&7
    exec 7>&-
    wait "$pid"
    shard --cat shards | cmp - "$stream"
}

@test "an earlier directory is replaced whole, even if damaged, and keeps its mode" {
    shard --size 50000 <"$stream"
    rm shards/manifest
    truncate -s 0 shards/tokens-00002.bin
    chmod 750 shards
    [[ $(shard -o shards// <"$earlier") == shards// ]]
    only_the_earlier_directory_is_here
    [[ $(echo shards/*) == 'shards/documents-00000.bin shards/manifest shards/tokens-00000.bin' ]]
    [[ $(stat -c %a shards) == 750 ]]
}

@test "a folder that holds anything else is refused before the input is read" {
    shard <"$earlier"
    for name in notes .hidden tokens-00007.bin; do
        echo mine >"shards/$name"
        { fails 1 "^shard: shards: will not replace a folder that holds '$name'" shard && cat; } \
            <"$stream" >../unread
        cmp ../unread "$stream"
        [[ $(<"shards/$name") == mine ]]
        rm "shards/$name"
    done
    only_the_earlier_directory_is_here

    mkdir theirs other.partial
    echo mine | tee theirs/manifest other.partial/notes >file
    fails 1 "holds 'manifest'" shard -o theirs <"$stream"
    fails 1 "other.partial: is needed for the work, but holds 'notes'" shard -o other <"$stream"
    fails 1 '^shard: file: exists, and is not a folder' shard -o file <"$stream"
    [[ $(cat theirs/manifest other.partial/notes file) == $'mine\nmine\nmine' ]]
}

@test "an empty folder is used, but not the current one" {
    fails 1 'is the current folder.*-o \./shards' shard -o . <"$stream"
    fails 1 'is the current folder' shard -o "$PWD" <"$stream"
    mkdir shards
    shard <"$earlier"
    only_the_earlier_directory_is_here
}

@test "a link stays, and what it points at is replaced" {
    shard -o disk/real <"$stream"
    ln -s disk/real link
    shard -o link/ <"$earlier"
    [[ -L link && $(ls -A disk) == real ]]
    shard --cat disk/real | cmp - "$earlier"
    ln -s nowhere dangling
    fails 1 '^shard: dangling: cannot follow the link' shard -o dangling <"$stream"
}

@test "a missing, short, swapped, foreign or damaged file is named" {
    shard -o whole --size 50000 <"$stream"
    tr k K <"$text" | tok | shard -o other --size 50000
    [[ -z $(shard --check whole) ]]
    after() {
        rm -rf shards
        cp -r whole shards
        "$@"
    }
    file=shards/tokens-00001.bin
    after rm $file
    fails 1 "^shard: $file: is missing" shard --info shards
    after truncate -s -1 $file
    fails 1 "^shard: $file: is cut short" shard --info shards
    after cp shards/tokens-00002.bin $file
    fails 1 "^shard: $file: has another file's name" shard --info shards
    after cp other/tokens-00001.bin $file
    fails 1 "^shard: $file: belongs to another shard directory" shard --info shards
    after damage $file 70000
    fails 1 "^shard: $file: is damaged: wrong checksum" shard --check shards
    fails 1 "^shard: $file: is damaged" shard --cat shards >partial
    fails 1 'cut short' shard -o copy <partial
    after damage shards/manifest 50
    fails 1 '^shard: shards/manifest: is damaged' shard --info shards
    after rm shards/manifest
    fails 1 '^shard: shards: not a shard directory' shard --info shards
    echo 'version https://git-lfs.github.com/spec/v1' >shards/manifest
    fails 1 'Git LFS pointer' shard --info shards
    fails 1 'is a file, not a shard directory' shard --info "$text"
}

@test "--to writes the other programs' bytes" {
    printf abcdefghij | tok | shard
    [[ $(shard --to nanogpt -o out shards) == out ]]
    printf 'a\0b\0c\0d\0e\0f\0g\0h\0i\0' | cmp - out/train.bin
    printf 'j\0' | cmp - out/val.bin
    fails 1 'already holds train.bin' shard --to nanogpt -o out shards
    shard --to llmc --part val shards >val.bin
    [[ $(od -An -td4 -N12 val.bin | xargs) == '20240520 1 1' ]]
    tail -c +1025 val.bin | cmp - out/val.bin
}

@test "--from takes the files back, with the split that their names show" {
    tok -v "$vocab" --split line "$text" | shard --val 0.3
    shard --to llmc --size 60000 -o llmc shards
    shard --to nanogpt -o nanogpt shards
    gzip -1 nanogpt/train.bin
    shard --from llmc -v "$vocab" -o a llmc/val_* llmc/train_*
    shard --from nanogpt -v "$vocab" -o b nanogpt/*
    for copy in a b; do
        diff <(shard --info shards) <(shard --info $copy)
        shard --cat $copy | cmp - <(shard --cat shards)
    done
    shard --from nanogpt -v "$vocab" -o c --val 0 nanogpt/*
    [[ $(info train_tokens c) == "$(info tokens)" ]]
    shard --to llmc shards | shard --from llmc -v "$vocab" -o d --val 0.3
    diff -r shards d
    fails 1 '^shard: absent.bin: No such file' shard --from llmc -v "$vocab" llmc/* absent.bin
}

@test "bad usage exits 2" {
    fails 2 '^shard: --val: ' shard --val 1.5
    fails 2 '^shard: --val: ' shard --val nan
    fails 2 '^shard: --size: ' shard --size 0
    fails 2 "unexpected 'input.txt': the stream comes on stdin" shard input.txt
    fails 2 '-o needs the name of a folder' shard -o ''
    fails 2 "-o needs the name of a folder, not '-'" shard --to nanogpt -o - shards
    fails 2 'name one shard directory' shard --cat
    fails 2 '--cat and --info cannot be used together' shard --info --cat shards
    fails 2 '--val does not go with --cat' shard --cat --val 0.5 shards
    fails 2 '--part goes only with --cat or --to' shard --part val
    fails 2 '--vocab goes only with --from' shard -v gpt2
    fails 2 '--from needs -v' shard --from llmc a.bin
    fails 2 '--output and --part cannot' shard --to llmc -o out --part val shards
    fails 2 '--size goes with --to only' shard --to nanogpt -o out --size 5 shards
}

@test "a terminal is neither read nor given binary data" {
    shard <"$earlier"
    on_terminal shard
    [[ $status == 2 && $output == *'stdin is a terminal'* ]]
    on_terminal 'shard --cat shards'
    [[ $status == 2 && $output == *'will not write binary data'* ]]
    on_terminal 'shard --to llmc shards'
    [[ $status == 2 && $output == *'will not write binary data'* ]]
}

@test "a held-out end that is unlike the rest brings a warning that names --by-hash" {
    prose 200000 >words
    seq 6000 >numbers
    for order in 'words numbers' 'numbers words'; do
        # shellcheck disable=SC2086
        tok --split line $order >joined
        shard -q <joined 2>said
        grep 'warning: the end of the input.*unlike the rest.*--by-hash' said
        [[ $(shard -q --by-hash <joined 2>&1) == shards ]]
    done
    tiny=(-q --force --layers 1 --width 16 --context 8 --steps 1 --eval-tokens 8 --threads 1)
    fails 0 'unlike the rest.*shard --by-hash' train "${tiny[@]}" - <joined
    [[ $(tok words | train "${tiny[@]}" - 2>&1) == run/best.safetensors ]]
    [[ $(tok words | shard -q 2>&1) == shards ]]
    [[ $({ prose 900 && seq 40; } | tok | shard -q 2>&1) == shards ]]
}
