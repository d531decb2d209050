#!/usr/bin/env bats
# ckpt-eval on records: scoring a field, the layouts of benchmarks, and exact match.

load helpers

setup_file() {
    export model=$BATS_FILE_TMPDIR/run/final.safetensors
    cd "$BATS_FILE_TMPDIR" || return
    yes 'the sun sets in a far land' | head -n 400 | tok --split line | shard -q |
        xargs train -q --layers 1 --width 32 --context 32 --batch 4 --steps 150 --lr 0.01 \
            --eval-tokens 300 --precision fp32 --threads 1
}

measure() {
    ckpt-eval "$model" --precision fp32 --threads 1 "$@"
}

exact() {
    ckpt-eval --task exact --fields a,b "$@"
}

# added KEY: its value in each record on stdin, on one line.
added() {
    sed -E "s/.*\"$1\":([^,}]*).*/\1/" | xargs
}

@test "--jsonl adds what --lines gives, and leaves the record's own text untouched" {
    local own='{"id": 12345678901234567890, "price": 1.10, "é": "\u00e9", "text": "the sun"'
    read -r logprob tokens loss < <(echo 'the sun' | measure --lines)
    printf '%s}\n' "$own" | measure --jsonl text >scored
    [[ $(<scored) == "$own,\"logprob\":$logprob,\"tokens\":$tokens,\"loss\":"*'}' ]]
    near "$(added loss <scored)" "$loss" 2e-6
    [[ $(echo '{"text":""}' | measure --jsonl text) == '{"text":"","logprob":0.000000,"tokens":0,"loss":null}' ]]
    [[ -z $(measure --jsonl text </dev/null) ]]
}

@test "a table, as spreadsheets save it, is scored as its JSON is" {
    printf '%s\n' '{"id":"007","text":"a, \"b\"\nc"}' '{"id":"8","text":"sun"}' | measure --jsonl text >expected
    printf 'id,text\n007,"a, ""b""\nc"\n8,sun\n' | measure --csv text | cmp - expected
    printf '\xef\xbb\xbfid;text\r\n007;"a, ""b""\nc"\r\n\r\n8;sun' | gzip | measure --csv text | cmp - expected
    fails 1 'no column "txt"; the header has "id", "text"' measure --csv txt <<<$'id,text\n1,a'
}

@test "records keep their order and their results over many batches" {
    seq 3000 | sed 's/.*/{"text":"&"}/' | measure --jsonl text >scored
    cut -d '"' -f 4 scored | cmp - <(seq 3000)
    [[ $(added tokens <scored | tr ' ' '\n' | uniq -c | xargs) == '9 1 90 2 900 3 2001 4' ]]
}

@test "a record that waits in a pipe is answered" {
    for command in 'measure --jsonl a' 'exact --per-example -q'; do
        coproc $command
        for text in x yz; do
            echo "{\"a\":\"$text\",\"b\":1}" >&"${COPROC[1]}"
            read -r -t 20 answer <&"${COPROC[0]}"
            [[ $answer == "{\"a\":\"$text\",\"b\":1,\""* ]]
        done
        input=${COPROC[1]} pid=$COPROC_PID
        exec {input}>&-
        wait "$pid"
    done
}

@test "a record's control characters do not reach a terminal" {
    printf '{"a":"\e]0;x\a","b":1}\n' >docs
    script -qec 'ckpt-eval -q --task exact --fields a,b --per-example docs' /dev/null </dev/null >screen
    grep -F '{"a":"\x1b]0;x\x07","b":1,"correct":false}' screen
}

@test "a key that exists is refused, and --into names others" {
    echo '{"text":"a"}' | measure --jsonl text >once
    fails 1 'once:1: the record already has "logprob".*--into NAME' measure --jsonl text once
    measure --jsonl text --into b once >twice
    [[ $(added b_loss <twice) == "$(added loss <once)" && $(added loss <twice) == "$(added loss <once)" ]]
}

@test "a bad record ends the input after those before it, or is skipped and counted" {
    printf '%s\n' '{"text":"a"}' '{"text":null}' '{"te' '{"text":"bc"}' >docs
    fails 1 'docs:2: "text" is not a string' measure --jsonl text docs >scored
    [[ $(added tokens <scored) == 1 ]]
    fails 0 'bad records skipped: 2; the first was docs:2' measure --jsonl text docs --bad-records skip >scored
    [[ $(added tokens <scored) == '1 2' ]]
    fails 0 'skipped: 2' measure --task lambada docs --bad-records skip >summary
    grep -x $'examples\t2' summary
    fails 1 'is a conversation.*--chat' measure --jsonl m <<<'{"m":[{"role":"user","content":"a"}]}'
}

@test "a field that is too long is truncated, or keeps its place unscored" {
    printf '{"text":"%s"}\n' "$(printf %033d 0)" a >docs
    fails 0 'truncated 1 record' measure --jsonl text docs >scored
    [[ $(added tokens <scored) == '32 1' ]]
    fails 0 'skipped 1 record' measure --jsonl text docs --too-long skip >scored
    [[ $(added tokens <scored) == '0 1' && $(added logprob <scored) == 'null -'* ]]
}

@test "--per-example shows which examples failed, and gives the totals on stderr" {
    printf '{"context":"%s","choices":["rises","sets"],"label":%d}\n' \
        'the sun' 1 "$(printf %040d 0)" 1 'the sun' 0 >task
    measure --task choice --per-example --too-long skip task >scored 2>said
    [[ $(added prediction <scored) == '1 1' && $(added label <scored) == '1 0' ]]
    [[ $(added correct <scored) == 'true false' && $(added correct_norm <scored) == 'true false' ]]
    grep 'accuracy 0.500000, .*examples 2' said
    printf '{"text":"the sun %s"}\n' sets sits | measure --task lambada --per-example >scored
    [[ $(added correct <scored) == 'true false' ]]
}

@test "Winogrande's options are given, and the rest of its sentence is scored" {
    printf 'sentence,option1,option2,answer\nthe _ sets in,qqq,sun,2\n' >task.csv
    measure --task choice --per-example task.csv >scored
    echo '{"context":"the sun","choices":["sets in"],"label":0}' | measure --task choice --per-example >plain
    [[ $(added prediction <scored) == 1 && $(added correct <scored) == true ]]
    near "$(added logprob <scored)" "$(added logprob <plain)" 1e-4
    measure --task choice --per-example --records csv <task.csv | cmp - scored
}

@test "exact compares two fields of a file or a pipe, with no model" {
    printf 'a,b\nyes, yes\nno,yes\nÉ,é\n4,4\n' >answers.csv
    [[ $(exact answers.csv | xargs) == 'accuracy 0.500000 accuracy_stderr 0.288675 examples 4' ]]
    exact --records csv --lowercase --json <answers.csv | grep -F '{"accuracy": 0.750000,'
    [[ $(exact answers.csv --per-example --limit 3 | added correct) == 'true false false' ]]
    seq 10000 | awk '{ print "{\"a\":" $1 % 4 ",\"b\":0}" }' | exact | grep -x $'accuracy\t0.250000'
}

@test "exact compares values, not their spelling" {
    printf '{"a":%s,"b":%s}\n' '" x\n"' '"x"' '"4"' 4.0 '"TRUE"' true '{"x":1,"y":[2]}' '{"y":[2],"x":1}' \
        '"[1, 2]"' '[1,2]' 12345678901234567890123 12345678901234567890123 >same
    [[ $(exact same | xargs) == 'accuracy 1.000000 accuracy_stderr 0.000000 examples 6' ]]
    printf '{"a":%s,"b":%s}\n' '"04"' '"4"' '"four"' 4 1 true '{"x":1}' '{"x":1,"y":2}' '[1,2]' '[2,1]' \
        9007199254740992 9007199254740993 12345678901234567890123 12345678901234567890124 >different
    [[ $(exact different | xargs) == 'accuracy 0.000000 accuracy_stderr 0.000000 examples 7' ]]
}

@test "exact counts a null as wrong, and refuses a field that is missing" {
    fails 0 'wrong because a field is null: 1' exact <<<'{"a":null,"b":null}' >summary
    grep -x $'accuracy\t0.000000' summary
    fails 1 'stdin:1: there is no "b"; the record has "a"$' exact <<<'{"a":1}'
    fails 1 'there is no column "b"' exact --records csv <<<$'a,c\n1,2'
    fails 1 'stdin: has no example' exact </dev/null
}

@test "options for records are refused where they cannot apply" {
    fails 2 'needs the two fields' ckpt-eval --task exact /dev/null
    fails 2 '--fields takes two names' ckpt-eval --task exact --fields a /dev/null
    fails 2 'no checkpoint' exact "$model"
    fails 2 '--fields does not apply to --task loss' measure --fields a,b /dev/null
    fails 2 '--bad-records does not apply to --lines' measure --lines --bad-records skip
    fails 2 '--task does not apply to --jsonl' measure --jsonl text --task choice
    fails 2 '--jsonl.*--csv' measure --jsonl a --csv b
    fails 2 '--into needs --per-example' measure --task choice --into a /dev/null
}
