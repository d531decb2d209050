#!/usr/bin/env bats
# Each recipe in examples/, at a tiny size.

load samples

TINY='-q --layers 1 --width 16 --heads 2 --ffn 16 --context 16 --batch 4 --accumulate 1 --warmup 0'

setup_file() {
    mkdir "$BATS_FILE_TMPDIR/data"
    cd "$BATS_FILE_TMPDIR/data" || return
    mkdir tinyshakespeare tinystories multi30k eval wikitext-2-raw chat gpt2
    prose 4000 | gzip | tee tinyshakespeare/input.txt.gz >wikitext-2-raw/wiki.test.raw.gz
    prose 4000 | sed 'a <|endoftext|>' | gzip >tinystories/tinystories.txt.gz
    sentences 900 | gzip >multi30k/train.en.gz
    sentences 900 | translate | gzip >multi30k/train.de.gz
    for part in val test_2016_flickr; do
        sentences 200 | tee multi30k/$part.en | translate >multi30k/$part.de
    done
    sentences 200 | grep ' [a-z]' | as_json '{"text":"%s land"}' | gzip >eval/lambada_test.jsonl.gz
    sentences 200 | sed 'a 2\nthe\nking\nand\nqueen' | gzip >eval/hellaswag_val_full.txt.gz
    conversations >chat/instruction-data.json
    tiny_gpt2 gpt2-model
    # The recipes ask for GPT-2's two files, but tok reads a tokenizer.json first.
    cp gpt2-model/tokenizer.json gpt2
    touch gpt2/{encoder.json,vocab.bpe}.gz
}

# recipe NAME ARGUMENT...
recipe() {
    env -u MAKEFLAGS make --no-print-directory -C "$repository/examples/$1" BIN="$BUILD/bin" \
        OUT="$PWD/out" DATA="$BATS_FILE_TMPDIR/data" DOWNLOADS="$PWD/downloads" \
        MIRROR="file://$PWD/mirror" "${@:2}"
}

# made NAME ARGUMENT...: it succeeds, and leaves nothing to do.
made() {
    recipe "$@"
    recipe "$@" --question
}

# redone NAME ARGUMENT...: makes it, and prints the tools that this ran.
redone() {
    recipe "$@" | grep -oE '^(tok|train|train-plot|sample|ckpt-eval|ckpt-convert) ' | xargs
}

@test "shakespeare redoes only what a setting touches, and keeps the run that it replaces" {
    made shakespeare TRAIN="$TINY --steps 3"
    grep -q ^loss out/score.tsv
    [[ -s out/chart.png && $(<out/sample.txt) == ROMEO:* ]]

    prompt="it's \`true\`, (so) #; \"no\"  \\n"
    [[ $(redone shakespeare TRAIN="$TINY --steps 3" PROMPT="$prompt") == sample ]]
    [[ $(<out/sample.txt) == "$prompt"* ]]
    recipe shakespeare TRAIN="$TINY --steps 3" PROMPT="$prompt" --question

    [[ $(redone shakespeare TRAIN="$TINY --steps 3 --lr 0.1") == 'train ckpt-eval train-plot sample' ]]
    grep -qx 'lr = 0.1' out/run/config
    [[ -f out/run.old/final.safetensors ]]
}

@test "a dry run with other settings changes nothing" {
    made shakespeare TRAIN="$TINY --steps 3"
    recipe shakespeare TRAIN="$TINY --steps 4" --dry-run
    recipe shakespeare TRAIN="$TINY --steps 3" --question
}

@test "an interrupted recipe resumes, to the same model" {
    set -- shakespeare TRAIN="$TINY --steps 3000 --eval-every 3000"
    set -m
    recipe "$@" &
    set +m
    for _ in {1..6000}; do
        [[ ! -s out/run/log.tsv ]] || (($(wc -l <out/run/log.tsv) < 3)) || break
        sleep 0.01
    done
    kill -TERM -- -$!
    wait $! || true
    flock out/run true
    [[ -f out/run/last.safetensors && ! -e out/run/final.safetensors ]]
    head -2 out/run/log.tsv >begun

    made "$@"
    head -2 out/run/log.tsv | cmp - begun
    mv out resumed
    made "$@"
    cmp {resumed,out}/run/final.safetensors
}

@test "data that DATA lacks is downloaded, and refused with the wrong checksum" {
    read -r _ _ source < <(grep ^tinyshakespeare "$repository/examples/data.list")
    install -D <(echo other) "mirror/${source#*/}"
    run ! recipe shakespeare DATA=
    [[ $output == *'wrong SHA-256'* && ! -e downloads/tinyshakespeare/input.txt.gz ]]
    run ! recipe shakespeare DATA=/absent
    [[ $output == *'DATA is not a folder'* ]]
}

@test "tinystories trains both sizes on one set of shards" {
    made tinystories TRAIN="$TINY --steps 3"
    [[ $(redone tinystories TRAIN="$TINY --steps 3" SIZE=gpu) == 'train ckpt-eval sample' ]]
    grep -q ^loss out/cpu-score.tsv
    [[ $(<out/gpu-story.txt) == 'Once upon a time'* ]]
}

@test "tinystories runs the PyTorch reference beside train" {
    "${PYTHON:-python3}" -c 'import torch' || skip "PyTorch is missing; make check-peers has it"
    made tinystories beside-pytorch TRAIN="$TINY --steps 5 --dropout 0 --precision fp32"
    near "$(sed -n 's/^loss\t//p' out/cpu-score.tsv)" \
        "$(sed -n 's/^loss\t//p' out/cpu-pytorch-score.tsv)" 1e-3
    [[ -s out/cpu-both.png ]]
}

@test "multi30k translates each line, and a new beam trains nothing" {
    set -- multi30k VOCABULARY=280 TRAIN="$TINY --context 32 --steps 3"
    made "$@"
    [[ $(wc -l <out/test.de) == $(wc -l <"$BATS_FILE_TMPDIR/data/multi30k/val.en") ]]
    grep -q ^bleu out/bleu-lowercased.tsv
    [[ $(redone "$@" SEARCH='--beam 2') == 'sample ckpt-eval ckpt-eval' ]]
}

@test "gpt2 imports a model and scores it three ways" {
    made gpt2
    grep -q ^accuracy out/lambada.tsv
    grep -q ^accuracy_norm out/hellaswag.tsv
    grep -q ^perplexity out/wikitext.tsv
}

@test "chat lowers the loss on replies" {
    made chat TRAIN='-q --steps 20 --batch 4 --lr 0.01'
    paste out/{before,after}.tsv | awk '$1 == "loss" { fell = $4 < $2 } END { exit !fell }'
}

@test "sweep runs side by side, and a new rate adds one run" {
    made sweep -j 3 TRAIN="$TINY --steps 3" RATES='0.001 0.01'
    [[ $(redone sweep TRAIN="$TINY --steps 3" RATES='0.001 0.01 0.1') == train ]]
    [[ $(cut -f 1 out/table.tsv | xargs) == 'run lr-0.001 lr-0.01 lr-0.1' && -s out/chart.png ]]
}
