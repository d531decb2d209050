#!/usr/bin/env bats
# Each recipe in examples/, at a tiny size.

load recipes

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

@test "a text that is only touched keeps its run, and one that is changed does not" {
    prose 4000 >text
    set -- shakespeare TRAIN="$TINY --steps 3" INPUT="$PWD/text"
    made "$@"
    touch text
    [[ $(redone "$@") == tok && ! -e out/run.old ]]
    recipe "$@" --question
    echo more >>text
    [[ $(redone "$@") == 'tok train ckpt-eval train-plot sample' && -e out/run.old ]]
}

@test "a run that is still training is not moved aside" {
    made shakespeare TRAIN="$TINY --steps 3"
    exec {lock}<out/run/.lock
    flock "$lock"
    run ! recipe shakespeare TRAIN="$TINY --steps 4"
    [[ $output == *'still training'* && ! -e out/run.old ]]
    [[ -z $(redone shakespeare TRAIN="$TINY --steps 3") ]]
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
    flock out/run/.lock true
    [[ -f out/run/last.safetensors && ! -e out/run/final.safetensors ]]
    head -2 out/run/log.tsv >begun

    made "$@"
    head -2 out/run/log.tsv | cmp - begun
    mv out resumed
    made "$@"
    cmp {resumed,out}/run/final.safetensors
}

@test "data that DATA lacks is downloaded, and refused with the wrong checksum" {
    read -r _ _ source < <(grep ^tinyshakespeare "$REPOSITORY/examples/data.list")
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

@test "chat comes to prefer the chosen replies, and other settings for DPO redo only that stage" {
    prose 4000 | tok | train -q --layers 1 --width 16 --heads 2 --context 128 --steps 5 -o base -
    ckpt-convert --to hf base/final.safetensors model
    set -- chat MODEL="$PWD/model/model.safetensors" TRAIN='-q --steps 10 --batch 4'
    made "$@" DPO='-q --steps 10 --batch 4 --lr 0.01'
    [[ $(cut -f 4 out/preferred.tsv | xargs) == 'val_accuracy 1' ]]
    (($(grep -c finish_reason out/replies.jsonl) == 12))
    [[ $(redone "$@" DPO='-q --steps 2') == 'train sample' ]]
}

@test "banking77 answers each row with one of the intents, and ends in an accuracy" {
    made banking77 TRAIN='-q --steps 5 --batch 4' \
        MODEL="$BATS_FILE_TMPDIR/data/openai-community/gpt2/model.safetensors"
    [[ $(xargs <out/intents) == 'common royal' ]]
    (($(grep -cE '"output": ?"(common|royal)"' out/answers.jsonl) == $(sentences 3000 | wc -l)))
    grep -q ^accuracy out/accuracy.tsv
}

@test "sweep runs side by side, and a new rate adds one run" {
    made sweep -j 3 TRAIN="$TINY --steps 3" RATES='0.001 0.01'
    [[ $(redone sweep TRAIN="$TINY --steps 3" RATES='0.001 0.01 0.1') == train ]]
    [[ $(cut -f 1 out/table.tsv | xargs) == 'run lr-0.001 lr-0.01 lr-0.1' && -s out/chart.png ]]
}

@test "ablation has a row for each activation, with and without QK-norm" {
    made ablation TRAIN="$TINY --steps 3" ACTIVATIONS='swiglu relu2'
    [[ $(cut -f 13- out/table.tsv | xargs) == \
        'activation qk-norm swiglu false swiglu true relu2 false relu2 true' ]]
    [[ $(cut -f 6 out/table.tsv | sort -u | wc -l) == 5 && -s out/chart.png ]]
}
