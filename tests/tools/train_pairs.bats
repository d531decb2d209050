#!/usr/bin/env bats
# The encoder-decoder, in train, ckpt-eval and ckpt-convert.

load train

# words COUNT: so many different ones, of 3 to 8 letters.
words() {
    awk -v wanted="$1" 'function draw(n) { return (state = state * 16807 % 2147483647) % n }
        BEGIN {
            for (state = 1; count < wanted; word = "") {
                for (left = 3 + draw(6); left > 0; left--)
                    word = word substr("abcdefgh", 1 + draw(8), 1)
                if (!seen[word]++ && ++count)
                    print word
            }
        }'
}

reversed() {
    awk '{ for (i = length($0); i > 0; i--) printf "%s", substr($0, i, 1); print "" }'
}

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    words 40 >sources
    cut -c 3- sources | reversed >targets
    tok --pairs sources targets >stream
    shard -q --val 0.25 <stream >/dev/null
    small -o run --steps 12 --batch-tokens 32 --keep 2 --save-every 6 shards >/dev/null
}

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    ln -s "$BATS_FILE_TMPDIR"/{shards,sources,targets,stream} .
    model=$BATS_FILE_TMPDIR/run/final.safetensors
}

small() {
    train -q --device cpu --threads 1 --layers 2 --width 16 --heads 2 --context 16 "$@"
}

figure() {
    ckpt-eval --device cpu --threads 1 "${@:2}" | awk -v name="$1" '$1 == name { print $2 }'
}

@test "it learns to reverse strings that it has not seen, at least 99% of them exactly" {
    [[ ! $SANITIZE ]] || skip 'too slow with sanitizers'
    words 4300 >all
    head -n 4000 all >seen
    tail -n 300 all >unseen
    tok -q --train chars seen >letters.json
    tok -v letters.json --pairs seen <(reversed <seen) | shard -q --val 0 -o reversals
    train -q --threads 1 --layers 1 --width 32 --heads 4 --ffn 64 --dropout 0 --steps 500 reversals
    sample --threads 1 run/final.safetensors <unseen | reversed >answers
    (($(paste unseen answers | awk '$1 == $2' | wc -l) >= 297))
}

@test "pairs get an encoder-decoder, a budget of tokens, smoothing, and room for longer sources" {
    [[ $(setting arch shards) == encdec && $(setting tie shards) == false ]]
    [[ $(setting label-smoothing shards) == 0.1 && $(setting batch-tokens shards) ]]
    (($(setting context shards) >= 2 * 9))
}

@test "--tie makes one table of three" {
    parameters() {
        small --print-config "$@" shards | sed -n 's/^# parameters: //p'
    }
    (($(parameters) - $(parameters --tie) == 2 * 259 * 16))
}

@test "an epoch predicts every translation and its end once, however it is batched" {
    shard -q --val 0 -o whole <stream
    for batch in --batch-tokens={16,50,1000} --batch=8; do
        small --force "$batch" --epochs 2 whole
        (($(column tokens run | tail -n 1) == 2 * $(wc -c <targets)))
    done
}

@test "stopping, threads and --recompute change no byte" {
    common=(--steps 25 --batch-tokens 32 --dropout 0.2 --precision bf16 --optimizer muon --tie)
    small -o whole "${common[@]}" shards
    small -o parts "${common[@]}" --stop-after 13 shards
    train -q -o parts --resume --threads 2 --recompute
    same_run whole parts
}

@test "a batch in parts gives the same losses, with dropout, even if some parts are empty" {
    common=(--steps 8 --batch-tokens 32 --dropout 0.2 --precision fp32 --optimizer sgd)
    small -o whole "${common[@]}" shards
    for parts in 2 7; do
        small -o "$parts" "${common[@]}" --accumulate "$parts" shards
        paste <(column loss whole) <(column loss "$parts") |
            awk '($1 - $2) ^ 2 > 1e-8 { wrong = 1 } END { exit wrong || NR != 8 }'
    done
}

@test "ckpt-eval gives the validation loss, from shards or a stream" {
    expected=$(column val_loss "$BATS_FILE_TMPDIR/run" | tail -n 1)
    near "$(figure loss "$model" shards)" "$expected" 0.001
    near "$(shard --cat --part val shards/ | figure loss "$model")" "$expected" 0.001
    (($(figure tokens "$model" stream) == $(wc -c <targets)))
    (($(figure tokens "$model" --limit 1 stream) == $(head -n 1 targets | wc -c)))
}

@test "either side may be empty, and a side that is too long is cut and counted" {
    printf '%s\n' '' a 0123456789abcde 0123456789abcdef b >left
    printf '%s\n' a '' b c 0123456789abcdefgh >right
    tok --pairs left right | shard -q --val 0 -o odd
    small --epochs 1 --batch-tokens 16 odd 2>warning
    [[ $(<warning) == *'2 of 5 pairs are longer than the context of 16'* ]]
    (($(column tokens run | tail -n 1) == 2 + 1 + 2 + 2 + 16))
    (($(figure tokens "$model" odd 2>warning) == 23))
    [[ $(<warning) == *'truncated 2 pairs'* ]]
}

@test "a model and data that do not suit each other are refused" {
    prose 300 | tee text | tok | shard -q -o prose
    fails 1 '^train: prose: holds text, but an encoder-decoder .*tok --pairs' small --arch encdec prose
    fails 1 '^train: prose: holds text, but an encoder-decoder' small --init "$model" prose
    fails 1 '^train: prose: holds text, but shards holds pairs' small --val-data prose shards
    fails 2 '^train: --batch-tokens 15 is less than the context' small --batch-tokens 15 shards
    for data in prose text; do
        fails 1 "$data: holds text, but an encoder-decoder" ckpt-eval "$model" "$data"
    done
    fails 1 'is an encoder-decoder, which scores only pairs' ckpt-eval --lines "$model" text
    fails 2 'stride does not apply' ckpt-eval --stride 4 "$model" shards
    small --steps 1 prose
    fails 1 'stream: holds pairs, but a llama model' ckpt-eval run/final.safetensors stream
    fails 1 'shards: holds pairs, but a llama model' small --init run/final.safetensors -o new shards
}

@test "ckpt-convert rounds and averages it, and says why other formats cannot hold it" {
    ckpt-convert -q --dtype f16 "$model" half.safetensors
    near "$(figure loss half.safetensors shards)" "$(figure loss "$model" shards)" 0.01
    ckpt-convert -q --average -o mean.safetensors "$BATS_FILE_TMPDIR"/run/step-*
    awk -v mean="$(figure loss mean.safetensors shards)" -v last="$(figure loss "$model" shards)" \
        -v first="$(figure loss "$BATS_FILE_TMPDIR/run/step-00000006.safetensors" shards)" \
        'BEGIN { exit !(last < mean && mean < first) }'
    for format in hf gguf llmc; do
        fails 1 'cannot express an encoder' ckpt-convert --to "$format" "$model" out
        [[ ! -e out ]]
    done
}
