#!/usr/bin/env bats
# ckpt-fetch. mock.c says how the files beside a served one change the answer.

load ../tools/helpers

FILES=hub/org/model/resolve/main
TREE=hub/api/models/org/model/tree/main
CACHED=cache/lmpipe/org/model
WEIGHTS=$FILES/model.safetensors

setup() {
    command -v curl >/dev/null || skip "curl is not installed"
    cd "$BATS_TEST_TMPDIR" || return
    mkdir -p $FILES ${TREE%/*}
    echo '{"model_type": "gpt2"}' >$FILES/config.json
    seq 20000 >$WEIGHTS
    publish
    (cd hub && exec "$BUILD/tests/mock-hub") >>requests 3>&- &
    mock=$!
    eventually test -s requests
    port=$(<requests)
    : >requests
    export HF_ENDPOINT=http://127.0.0.1:$port XDG_CACHE_HOME=$PWD/cache no_proxy='*'
    unset HF_TOKEN HF_HUB_DOWNLOAD_TIMEOUT
}

teardown() {
    rm -f $WEIGHTS.hold
    [[ -z ${mock-} ]] || kill "$mock"
}

eventually() {
    local try
    for ((try = 0; try < 2000; try++)); do
        if "$@"; then return; fi
        sleep 0.01
    done
    false
}

# entry FILE [PATH]: as the hub lists it.
entry() {
    local size sum lfs=
    size=$(wc -c <"$1")
    [[ $1 != *.safetensors && $1 != *.gguf ]] || lfs=",\"lfs\":{\"oid\":\"$(sha256sum <"$1" | cut -c 1-64)\"}"
    sum=$({ printf 'blob %d\0' "$size" && cat "$1"; } | sha1sum)
    echo "{\"type\":\"file\",\"path\":\"${2:-${1##*/}}\",\"size\":$size,\"oid\":\"${sum%% *}\"$lfs},"
}

# publish [ENTRY]: lists the files that are there now.
publish() {
    local file
    for file in "$FILES"/*; do entry "$file"; done >entries
    echo "[$(<entries) ${1-} {\"type\":\"directory\",\"path\":\"onnx\"}]" >$TREE
}

# answer FILE STATUS [HEADER]
answer() {
    printf '%s\r\n' "${@:2}" >"$1.head"
}

offsets() {
    awk '/model.safetensors/ { print $3 }' requests | xargs
}

fetches_the_weights() {
    [[ $(ckpt-fetch org/model) == "$PWD/$CACHED" ]]
    cmp $WEIGHTS $CACHED/model.safetensors
}

has_half() {
    [[ -s $CACHED/model.safetensors.partial ]]
}

@test "a model arrives with only what is needed, runs, and is then found with no request" {
    prose 2000 | tok | train -q --arch llama --layers 1 --width 16 --context 16 --steps 1 - >trained
    ckpt-convert --to hf "$(<trained)" exported
    mv exported/* $FILES
    echo '{{ messages[0].content }}' >$FILES/chat_template.jinja
    needed=$(ls $FILES)
    touch $FILES/{README.md,pytorch_model.bin,vocab.json,merges.txt,consolidated.safetensors,q8.gguf}
    publish
    fetches_the_weights
    [[ $(ls $CACHED) == "$needed" ]]
    ckpt-fetch org/model | xargs -I{} ckpt-convert {} again
    [[ $(sample again -t 0 -n 8 -p a) == "$(sample "$(<trained)" -t 0 -n 8 -p a)" ]]
    : >requests
    fetches_the_weights
    [[ ! -s requests ]]
}

@test "a PEFT adapter arrives without its base, and runs on one that is named" {
    prose 2000 | tok | shard -q
    train -q --arch llama --layers 1 --width 16 --context 16 --steps 1 -o base shards
    train -q --init base/final.safetensors --lora 2 --steps 2 shards
    ckpt-convert --to peft run/final.safetensors exported
    sed -i 's|"/.*final.safetensors"|"org/base"|' exported/adapter_config.json
    needed=$(ls exported)
    mv exported/* $FILES
    publish
    [[ $(ls "$(ckpt-fetch --cache whole org/model)") != *adapter* ]]
    rm $WEIGHTS
    publish
    ckpt-fetch org/model 2>&1 | grep 'LoRA adapter.*--base'
    [[ $(ls $CACHED) == "$needed" ]]
    fails 1 "base, 'org/base', is no file.*--base" ckpt-eval $CACHED shards
    diff <(ckpt-eval --base base/final.safetensors $CACHED shards) <(ckpt-eval run/final.safetensors shards)
    mv $FILES/adapter_model.{safetensors,bin}
    publish
    fails 1 'pickles are never read' ckpt-fetch --cache pickled org/model
}

@test "a model that cannot be run gets a warning before its weights are asked for" {
    [[ -z $(ckpt-fetch --cache other org/model 2>&1 >/dev/null) ]]
    echo '{"model_type": "gemma3"}' >$FILES/config.json
    publish
    answer $WEIGHTS 403
    run -1 ckpt-fetch org/model
    [[ ${lines[0]} == *"warning: lmpipe cannot run this model: "*"model type is 'gemma3'"* ]]
    rm $WEIGHTS.head
    fetches_the_weights
}

@test "only a file that has been removed or cut short is downloaded again" {
    fetches_the_weights
    rm $CACHED/config.json
    fetches_the_weights
    [[ -f $CACHED/config.json && $(offsets) == 0 ]]
    truncate -s 10 $CACHED/model.safetensors
    fetches_the_weights
}

@test "the shards are those that the index names, on any page of the list" {
    mv $WEIGHTS $FILES/one.safetensors
    echo unused >$FILES/other.safetensors
    echo '{"weight_map":{"a":"one.safetensors","b":"two.safetensors","c":"one.safetensors"}}' >$WEIGHTS.index.json
    publish
    echo two >$FILES/two.safetensors
    echo "[$(entry $FILES/two.safetensors) {}]" >"$TREE?cursor=2"
    answer $TREE 200 "Link: <http://localhost:$port/elsewhere?cursor=2>; rel=\"next\""
    ckpt-fetch org/model
    [[ $(cd $CACHED && echo *.safetensors) == 'one.safetensors two.safetensors' ]]
    [[ $(grep -c one.safetensors requests) == 1 ]]
    run -1 grep localhost requests
    answer "$TREE?cursor=2" 200 'Link: <?cursor=2>; rel="next"'
    fails 1 'the list of files is too long' ckpt-fetch --cache other org/model
}

@test "a repository of GGUF files lists them, and gives the one that is named" {
    mv $WEIGHTS $FILES/m-Q8_0.gguf
    echo small >$FILES/m-Q4_0.gguf
    publish
    run -2 ckpt-fetch org/model
    [[ $output == *"6B  m-Q4_0.gguf"*"109kB  m-Q8_0.gguf"*"name one as FILE, such as m-Q8_0.gguf" ]]
    [[ $(ckpt-fetch --cache here org/model m-Q4_0.gguf) == here/org/model/m-Q4_0.gguf ]]
    [[ $(ls here/org/model) == m-Q4_0.gguf ]]
    fails 1 'org/model: m-Q5_0.gguf: no such file; see http' ckpt-fetch org/model m-Q5_0.gguf
    rm -r hub/*
    [[ $(<"$(ckpt-fetch --cache here org/model m-Q4_0.gguf)") == small ]]
}

@test "a file may be in a folder, and have any character in its name" {
    mkdir $FILES/q4
    echo small >"$FILES/q4/a%20%23%5B1%5D.gguf"
    rm $TREE && mkdir $TREE
    echo "[$(entry $FILES/q4/a* 'q4/a #[1].gguf') {}]" >$TREE/q4
    [[ $(<"$(ckpt-fetch org/model 'q4/a #[1].gguf')") == small ]]
}

@test "a connection that keeps breaking is resumed, and one that gives nothing is given up" {
    echo 0 >$WEIGHTS.cut
    fails 1 'model.safetensors: cannot download from .*: curl: \(18\)' ckpt-fetch org/model
    [[ $(offsets) == '0 0 0 0' ]]
    : >requests
    echo 20000 >$WEIGHTS.cut
    fetches_the_weights
    [[ $(offsets) == '0 20000 40000 60000 80000 100000' ]]
}

@test "a download that is killed is resumed by another that was waiting for it" {
    touch $WEIGHTS.hold
    ckpt-fetch org/model 3>&- &
    first=$!
    eventually has_half
    ckpt-fetch org/model >second 2>waiting 3>&- &
    second=$!
    eventually grep -q 'waiting for another download' waiting
    kill -KILL $first
    [[ ! -e $CACHED/model.safetensors ]]
    rm $WEIGHTS.hold
    wait $second
    [[ $(offsets) =~ ^0\ [1-9][0-9]*$ && $(<second) == "$PWD/$CACHED" ]]
    cmp $WEIGHTS $CACHED/model.safetensors
}

@test "several at once download each file once" {
    for each in 1 2 3; do
        ckpt-fetch org/model >$each 3>&- &
        started+=($!)
    done
    for each in "${started[@]}"; do wait "$each"; done
    [[ $(sort -u 1 2 3) == "$PWD/$CACHED" && $(offsets) == 0 ]]
    cmp $WEIGHTS $CACHED/model.safetensors
}

@test "a stored part is dropped if it is wrong or too long, or the server cannot resume" {
    with_part() {
        rm -rf cache && mkdir -p $CACHED && : >requests
        "$@" >$CACHED/model.safetensors.partial
        fetches_the_weights
    }
    with_part echo wrong
    [[ $(offsets) == '6 0' ]]
    with_part seq 30000
    [[ $(offsets) == 0 ]]
    with_part seq 20000
    [[ -z $(offsets) ]]
    touch $WEIGHTS.whole
    with_part seq 3
    [[ $(offsets) == '6 0' ]]
}

@test "a file of the wrong size or checksum never gets its name" {
    damage $WEIGHTS 5
    fails 1 'model.safetensors: does not have the checksum' ckpt-fetch org/model
    seq 100 >$WEIGHTS
    fails 1 'model.safetensors: does not have the size' ckpt-fetch org/model
    seq 30000 >$WEIGHTS
    fails 1 'model.safetensors: is longer than the 108894 bytes' ckpt-fetch org/model
    [[ ! -e $CACHED/model.safetensors ]]
    echo '{"model_type": "gpt3"}' >$FILES/config.json
    fails 1 'config.json: does not have the checksum' ckpt-fetch --cache other org/model
    [[ -z $(ls other/org/model) ]]
}

@test "a full disk is reported, and what was written is kept" {
    fails 1 'model.safetensors.partial: .*File too large' with_file_limit 50 ckpt-fetch org/model
    fetches_the_weights
    [[ $(offsets) == '0 51200' ]]
}

@test "the token goes to the endpoint alone, and is on no command line" {
    mkdir bin
    printf '%s\n' '#!/bin/sh' "echo \"\$*\" >>'$PWD/commands'" "exec '$(command -v curl)' \"\$@\"" >bin/curl
    chmod +x bin/curl
    echo location-trusted >.curlrc
    mv $WEIGHTS hub/stored
    mv $FILES/config.json hub/moved
    answer $WEIGHTS 302 "Location: http://localhost:$port/stored"
    answer $FILES/config.json 307 'Location: /moved'
    PATH=$PWD/bin:$PATH CURL_HOME=$PWD HF_TOKEN=$'hf_secret\r\n' ckpt-fetch org/model
    [[ $(grep -c '^127.0.0.1 .* Bearer hf_secret$' requests) == 4 ]]
    [[ $(grep -v ^127.0.0.1 requests) == 'localhost stored 0 -' && -s commands ]]
    run -1 grep -r hf_secret commands cache
    HF_TOKEN=$'a\nHost: b' fails 2 'HF_TOKEN must be one word' ckpt-fetch org/other
}

@test "a redirect cannot name a local file" {
    mv $WEIGHTS local
    answer $WEIGHTS 302 "Location: file://$PWD/local"
    fails 1 'cannot download .*file' ckpt-fetch org/model
}

@test "a gated, missing or unusable model is told apart" {
    answer $FILES/config.json 401 'X-Error-Code: GatedRepo'
    fails 1 "gated; accept its terms at $HF_ENDPOINT/org/model, and set HF_TOKEN" ckpt-fetch org/model
    answer $FILES/config.json 403 'X-Error-Code: GatedRepo'
    HF_TOKEN=t fails 1 'gated; .* the account that HF_TOKEN belongs to' ckpt-fetch org/model
    rm -r cache
    fails 1 '^ckpt-fetch: org/absent: not found at .*; check the name' ckpt-fetch org/absent
    mv $WEIGHTS $FILES/pytorch_model.bin
    publish
    fails 1 'has no model.safetensors and no GGUF file; pickles are never read' ckpt-fetch org/model
    echo '<html>Sign in</html>' >$TREE
    fails 1 'did not answer with a list of files' ckpt-fetch org/model
    answer $TREE 401
    fails 1 'not found at .*set HF_TOKEN if the model is private' ckpt-fetch org/model
    answer $TREE 429
    fails 1 'too many requests' ckpt-fetch org/model
    [[ ! -e cache ]]
}

@test "no name from the server or the user leads out of the cache" {
    rm $WEIGHTS
    echo evil >evil
    for name in ../../../../escaped "$PWD/escaped" a/../../escaped .complete; do
        echo "{\"weight_map\":{\"a\":\"$name\"}}" >$WEIGHTS.index.json
        publish "$(entry evil "$name")"
        fails 1 'will not store a file under this name' ckpt-fetch org/model
        fails 2 "is not the name of a model's file" ckpt-fetch org/model "$name"
    done
    [[ -z $(find . -name 'escaped*') ]]
    for name in gpt2 ../model org/.. org/model/ a/b/c 'org/a?b' https://example/org/model; do
        fails 2 'expected ORG/NAME' ckpt-fetch "$name"
    done
}

@test "a missing curl, and an endpoint that is no web address, are named" {
    fails 1 'curl is not on PATH' env PATH=/absent "$BUILD/bin/ckpt-fetch" org/model
    HF_ENDPOINT=file://$PWD/hub fails 2 'HF_ENDPOINT must begin with' ckpt-fetch org/model
    HF_ENDPOINT=$HF_ENDPOINT/ fetches_the_weights
}
