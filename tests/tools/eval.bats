#!/usr/bin/env bats
# eval, with a model that knows one line by heart.

load helpers

setup_file() {
    export model=$BATS_FILE_TMPDIR/run/final.safetensors shards=$BATS_FILE_TMPDIR/shards
    cd "$BATS_FILE_TMPDIR" || return
    yes 'the sun sets in a far land' | head -n 400 | tok --split line | shard -q |
        xargs train -q --layers 1 --width 32 --context 32 --batch 4 --steps 150 --lr 0.01 \
            --eval-tokens 300 --precision fp32 --threads 1
}

measure() {
    ckpt-eval "$model" --precision fp32 "$@"
}

# value NAME: that figure of the summary on stdin.
value() {
    awk -F '\t' -v name="$1" '$1 == name { print $2 }'
}

@test "its loss is train's val_loss, on the same windows" {
    measure "$shards" --limit 300 >summary
    [[ $(value tokens <summary) == 288 ]]
    near "$(value loss <summary)" "$(tail -n 1 "$BATS_FILE_TMPDIR/run/log.tsv" | cut -f 8)" 2e-6
}

@test "a capped score is made of whole windows of the full one, spread over the part" {
    measure "$shards" --stride 8 --per-token | cut -f 1,2 | sort >all
    measure "$shards" --stride 8 --per-token --limit 40 | cut -f 1,2 >some
    [[ $(wc -l <some) == $((32 + 4 * 8)) && $(tail -n 1 some | cut -f 1) -gt 700 ]]
    [[ -z $(sort some | comm -23 - all) ]]
}

@test "70 tokens are 69 targets at any stride, and the figures follow from theirs" {
    prose 70 >text
    for stride in 16 32; do
        measure text --stride $stride >summary
        measure text --stride $stride --per-token >rows
        [[ $(cut -f 1 summary | xargs) == 'tokens loss perplexity bits_per_byte' ]]
        [[ $(value tokens <summary) == 69 && $(cut -f 1 rows) == "$(seq 69)" ]]
        loss=$(awk '{ sum -= $3 } END { printf "%.8f", sum / 69 }' rows)
        near "$(value loss <summary)" "$loss" 1e-5
        near "$(value perplexity <summary | awk '{ printf "%.8f", log($1) }')" "$loss" 1e-5
        near "$(value bits_per_byte <summary | awk '{ printf "%.8f", $1 * log(2) }')" "$loss" 1e-5
    done
}

@test "text, gzip, a stream and shards without a validation part agree" {
    prose 3000 >text
    measure text >expected
    gzip <text | measure | cmp - expected
    tok text | measure - | cmp - expected
    measure "$(tok text | shard -q --val 0)" | cmp - expected
    yes | measure --limit 100 | cmp - <(yes | head -c 101 | measure)
}

@test "documents are joined by a token that stands for no bytes" {
    printf 'ab\n\ncd\n' | tok --split line >stream
    measure stream --per-token >rows
    measure "$(shard -q --val 0 <stream)" --per-token | cmp - rows
    [[ $(cut -f 2 rows | xargs) == '98 256 256 99 100' ]]
    near "$(measure stream | value bits_per_byte)" \
        "$(awk '{ sum -= $3 } END { printf "%.6f", sum / log(2) / 3 }' rows)" 1e-4
}

@test "of conversations only replies are scored, each without the others" {
    for _ in 1 2; do
        echo '{"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "ok"}]}'
    done | tok --chat >stream
    measure stream --per-token >rows
    measure "$(shard -q --val 0 <stream)" --per-token | cmp - rows
    [[ $(cut -f 4 rows | tr -d '\n') == 'ok<|im_end|>ok<|im_end|>' ]]
    cmp <(head -n 3 rows) <(tail -n 3 rows)
}

@test "--lines scores each line alone, after the end-of-text token" {
    printf '\xef\xbb\xbfthe sun\r\n\nzq\nthe sun' | measure --lines >rows
    [[ $(cut -f 2 rows | xargs) == '7 0 2 7' && $(sed -n 2p rows) == $'0.000000\t0\tnan' ]]
    [[ $(head -n 1 rows) == "$(tail -n 1 rows)" ]]
    near "$(sed -n 3p rows | cut -f 3)" \
        "$(printf '<|endoftext|>zq' | tok --special | measure | value loss)" 1e-4
    [[ $(seq 3000 | measure --lines | cut -f 2 | uniq -c | xargs) == '9 1 90 2 900 3 2001 4' ]]
    printf 'a\rb\r' >old-mac
    fails 0 'warning: old-mac:1: a bare CR is taken as text' measure --lines old-mac
}

@test "a line that waits in a pipe is answered" {
    coproc measure --lines
    for line in a bc; do
        echo $line >&"${COPROC[1]}"
        read -r -t 20 _ tokens _ <&"${COPROC[0]}"
        [[ $tokens == "${#line}" ]]
    done
    input=${COPROC[1]} pid=$COPROC_PID
    exec {input}>&-
    wait "$pid"
}

@test "a line that is too long is truncated, skipped in place, or ends the input" {
    printf '%032d\n%033d\na\n' 0 0 >lines
    fails 0 'warning: truncated 1 line longer than the context of 32' measure --lines lines >rows
    [[ $(cut -f 2 rows | xargs) == '32 32 1' ]]
    [[ $(measure --lines lines --too-long skip | sed -n 2p) == $'nan\t0\tnan' ]]
    fails 1 'lines:2: 33 tokens do not fit' measure --lines lines --too-long error >rows
    [[ $(wc -l <rows) == 1 ]]
}

@test "JSON has null for what is not finite, and text stays text" {
    [[ $(echo | measure --lines --json) == '{"logprob": 0.000000, "tokens": 0, "loss": null}' ]]
    echo abc | measure --json | grep -E '^\{"tokens": 3, "loss": [0-9.]+, "perplexity": .*\}$'
    printf 'a"\\\e\xff' >text
    [[ $(measure text --per-token --json | sed 's/.*"text": //' | tr -d '\n') == '"\""}"\\"}"\u001b"}"\ufffd"}' ]]
    [[ $(measure text --per-token | cut -f 4 | tr -d '\n') == '"\\\x1b\xff' ]]
}

@test "lambada wants every token of the last word, and truncates from the left" {
    printf '{"text": "%s"}\n' 'the sun sets' 'the sun sits' 'sets in a far' \
        'zzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzzthe sun sets in a far land' >task
    fails 0 'truncated 1 example' measure --task lambada task >summary
    [[ $(value accuracy <summary) == 0.750000 && $(value accuracy_stderr <summary) == 0.250000 ]]
    [[ $(measure --task lambada task --too-long skip | value examples) == 3 ]]
    near "$(measure --task lambada task --limit 1 | value perplexity)" \
        "$(printf 'the sun sets' | measure --per-token | awk '$1 >= 7 { s -= $3 } END { print exp(s) }')" 1e-4
}

@test "choice takes the likeliest, and the likeliest a character" {
    # Every token costs something, so a choice is less likely than its own start. The one surprise
    # that they share is spread over more characters in the longer.
    {
        echo '{"context": "the sun", "choices": ["rises", "sets", "qq"], "label": 1}'
        echo '{"context": "the sun", "choices": ["sets in a far land", "sets"], "label": 1}' |
            sed 's/"sets/"tets/g'
        echo '{"ctx": "sets in [step] a", "endings": ["near", "far land"], "label": "1"}'
        echo '{"context": "the", "choices": ["sun", "moon"], "label": 1}'
    } >task
    measure --task choice task >summary
    [[ $(cut -f 2 summary | xargs) == '0.750000 0.500000 0.250000 0.288675 4' ]]
    echo '{"context": "the su", "choices": ["m", "n"], "label": 1}' >joined
    [[ $(measure --task choice joined --delimiter '' | value accuracy) == 1.000000 ]]
}

@test "a benchmark reads no further than --limit" {
    local example='{"text": "the sun"}'
    [[ $(printf '%s\n' "$example" "$example" '{"te' | measure --task lambada --limit 2 | value examples) == 2 ]]
    [[ $(printf '[%s, {"te' "$example" | measure --task lambada --limit 1 | value examples) == 1 ]]
}

@test "a bad example is named by its line" {
    refused() {
        printf '\n%s\n' "$2" >task
        fails 1 "^ckpt-eval: task:2: $1" measure --task choice --delimiter '' task
    }
    refused 'not valid JSON' '{"context": }'
    refused 'the record has no string "context"' '{"text": "a"}'
    refused '"choices" must be an array' '{"context": "a", "choices": [], "label": 0}'
    refused 'element 0 of "choices"' '{"context": "a", "choices": [1], "label": 0}'
    refused '"label" must be .* from 0 to 1' '{"context": "a", "choices": ["b", "c"], "label": 2}'
    refused '"label" must be' '{"ctx": "a", "endings": ["b"], "label": ""}'
    refused 'choice 1 is empty' '{"context": "a", "choices": ["b", ""], "label": 0}'
    fails 1 'stdin: has no example' measure --task lambada </dev/null
}

@test "foreign, cut or damaged inputs are refused" {
    prose 500 >text
    tok --train chars text >other.json
    tok -v other.json text >foreign
    fails 1 "foreign: made with another tokenizer than the model's; use 'tok -v" measure foreign
    fails 1 'shards: made with another tokenizer' measure "$(shard -q <foreign)"
    tok text | head -c -3 >short
    fails 1 '^ckpt-eval: short: ' measure short
    fails 1 'a token stream, and --lines reads text' measure --lines foreign
    fails 1 'foreign: is a token stream; tok -d makes text' measure --task choice foreign
    printf a >one
    fails 1 'one: has no token to predict' measure one
    cp "$model" damaged
    damage damaged -5000
    fails 1 '^ckpt-eval: damaged: ' ckpt-eval damaged text
}

@test "a weight that is not a number shows in every measurement" {
    ckpt-convert --to hf "$model" folder
    printf '\xff\xff\xff\xff' | dd of=folder/model.safetensors bs=1 conv=notrunc status=none \
        seek=$(($(wc -c <folder/model.safetensors) - 4))
    ckpt-convert folder diverged
    echo 'the sun' >text
    echo '{"text": "the sun"}' >passage
    fails 0 'warning: diverged: the loss is not finite' ckpt-eval diverged text
    fails 0 'warning: diverged: the loss is not finite' ckpt-eval diverged text --lines
    fails 1 'diverged: its output is not finite' ckpt-eval diverged passage --task lambada
    fails 1 "diverged: the model's output is not finite" sample diverged -p the
}

@test "options that cannot apply are refused" {
    fails 2 "--context: 33 is longer than the model's 32" measure "$shards" --context 33
    fails 2 'a stride of 9 is longer than the context of 8' measure "$shards" --context 8 --stride 9
    fails 2 '--stride does not apply to --lines' measure --lines --stride 1
    fails 2 '--per-token does not apply to --task choice' measure --task choice --per-token
    fails 2 '--part applies only to a shard directory' measure --part val /dev/null
}
