#!/usr/bin/env bats
# train: what a run computes and writes.

load train

@test "a run prints its best checkpoint alone, and states its model, recipe and device" {
    train "${TINY[@]:1}" --precision fp32 --steps 3 shards >out 2>err
    [[ $(<out) == run/best.safetensors ]]
    [[ $(cd run && echo *) == 'best.safetensors config final.safetensors last.safetensors log.tsv' ]]
    grep -q '^train: model: llama, .* parameters (layers 1, width 16' err
    grep -q '^train: recipe: 3 steps .* muon' err
    grep -q '^train: device: cpu.*, fp32' err
    [[ $(tiny --steps 1 -o 'a b/c/' shards 2>&1) == 'a b/c/best.safetensors' ]]
}

@test "the log has a row a step, with totals, and validations where they were asked for" {
    tiny --steps 10 --eval-every 4 --warmup 4 --lr 0.01 --schedule constant \
        --weight-init classic shards
    [[ $(head -1 run/log.tsv) == $'step\ttokens\tseconds\tstep_ms\tlr\tloss\tgrad_norm\tval_loss\ttrain_eval_loss' ]]
    awk -F'\t' 'NR > 1 && (NF != 9 || $1 != NR - 1 || $2 != 64 * $1 || $3 < seconds || $4 <= 0 ||
        $7 <= 0 || ($8 == "") != ($9 == "")) { exit 1 } NR > 1 { seconds = $3 }' run/log.tsv
    [[ $(validated run) == '4 8 10' ]]
    [[ $(column lr run | head -5 | xargs) == '0.0025 0.005 0.0075 0.01 0.01' ]]
    near "$(column loss run | head -1)" 5.557 0.1 # ln 259
}

@test "each architecture and optimizer learns" {
    for choice in '--arch llama' '--arch gpt2 --optimizer adamw' \
        '--arch quadtrix --optimizer adam' \
        '--arch llama --kv-heads 1 --tie --optimizer sgd --lr 0.3'; do
        # shellcheck disable=SC2086
        tiny --force --steps 60 $choice shards
        near "$(column val_loss run | tail -1)" 1.5 1.5
    done
}

@test "the validation loss is ckpt-eval's, without dropout or smoothing" {
    tiny --steps 20 --dropout 0.3 --label-smoothing 0.2 --precision fp32 shards
    near "$(column val_loss run | tail -1)" \
        "$(ckpt-eval --precision fp32 run/final.safetensors shards | sed -n 's/^loss\t//p')" 1e-4
}

@test "the best checkpoint has the lowest validation loss, not the latest" {
    yes 'ZQ' | head -c 300 | tok | shard -q --val 0 -o other
    tiny --steps 20 --eval-every 2 --val-data other shards
    best=$(tail -n +2 run/log.tsv | awk -F'\t' '$8 != ""' | sort -g -k 8 -t $'\t' | sed -n 1p | cut -f 1)
    ((best < 20))
    [[ $(note step run/best.safetensors) == "$best" && $(note step run/final.safetensors) == 20 ]]
}

@test "with nothing measured, the best weights are the last" {
    tiny --steps 5 --eval-every 0 shards
    [[ -z $(validated run) ]]
    cmp run/best.safetensors run/final.safetensors
    prose 500 | tok | shard -q --val 0 -o whole
    tiny --steps 5 -o second whole
    cmp second/best.safetensors second/final.safetensors
}

@test "--eval-tokens changes what is validated, not what is learned" {
    tiny --steps 4 --eval-tokens 32 -o capped shards
    tiny --steps 4 --eval-tokens 0 shards
    cmp capped/final.safetensors run/final.safetensors
    [[ $(column val_loss capped) != "$(column val_loss run)" ]]
}

@test "checkpoints are the same for 1, 2 and 3 threads, and differ with the seed" {
    for precision in fp32 bf16; do
        for threads in 1 2 3; do
            tiny --width 64 --context 64 --steps 3 --dropout 0.1 --precision $precision \
                --threads $threads -o $precision-$threads shards
        done
        same_run $precision-1 $precision-2
        same_run $precision-1 $precision-3
    done
    tiny --width 64 --context 64 --steps 3 --dropout 0.1 --precision fp32 --seed 2 shards
    run ! cmp -s run/final.safetensors fp32-1/final.safetensors
}

@test "accumulating gives the whole batch's loss and gradient, dropout included" {
    for parts in 1 3; do
        tiny --steps 3 --batch 7 --accumulate $parts --dropout 0.3 --precision fp32 -o $parts shards
    done
    for name in tokens loss grad_norm; do
        near "$(column $name 1 | tail -1)" "$(column $name 3 | tail -1)" 1e-4
    done
}

@test "--epochs and --batch-tokens count whole windows" {
    # 5400 training tokens make 337 windows, and 100 tokens hold 6 of them.
    train -q --layers 1 --width 16 --context 16 --batch-tokens 100 --epochs 0.5 shards
    [[ $(tail -1 run/log.tsv | cut -f 1,2) == $'29\t2784' ]]
}

@test "--time ends the run by the clock, and the rate falls with it" {
    tiny --time 0.3 --warmup 0 --lr 0.01 --min-lr 0 --schedule linear --eval-every 0 shards
    # A step begins no sooner than the one before it ended.
    awk -F'\t' 'NR > 2 && $5 > 0 && $5 > 0.01 * (1 - ended / 0.3) + 1e-6 { wrong = 1 }
        { ended = $3 } END { exit wrong || ended < 0.3 }' run/log.tsv
    before=$(snapshot run)
    train --resume
    [[ $(snapshot run) == "$before" && -f run/final.safetensors ]]
}

@test "step 1 changes the weights at any warm-up" {
    tiny --steps 1 --lr 0 -o still shards
    for warmup in 0 1 50; do
        tiny --force --steps 1 --warmup $warmup --lr 0.01 shards
        near "$(column lr run)" 0.0051 0.005
        run ! cmp -s run/final.safetensors still/final.safetensors
    done
}

@test "--keep leaves the latest saves, and nothing else is removed" {
    mkdir run
    touch run/step-1.safetensors run/notes
    tiny --steps 7 --save-every 2 --keep 2 shards
    [[ $(cd run && echo step-* notes*) == 'step-00000006.safetensors step-00000007.safetensors step-1.safetensors notes' ]]
    cmp run/step-00000007.safetensors run/final.safetensors
}

@test "16 tokens are too few for a context of 16, and 17 train" {
    prose 16 | tok | shard -q --val 0 -o few
    fails 1 '^train: few: 16 training tokens .* context of 16, which needs 17' tiny --steps 2 few
    [[ ! -e run ]]
    prose 17 | tok | shard -q --val 0 -o few
    tiny --steps 2 few
}

@test "divergence names the step, and keeps the last good checkpoint" {
    fails 1 'diverged at step [0-9]+' tiny --steps 50 --save-every 1 --eval-every 0 \
        --optimizer sgd --lr 100 --clip 0 --weight-decay 100 --warmup 0 shards
    [[ ! -e run/final.safetensors ]]
    (($(note step run/last.safetensors) >= 1))
    run ! grep -iE 'nan|inf' run/log.tsv
}

@test "weights that are not finite are never saved" {
    fails 1 'diverged at step 1: the weights' tiny --steps 5 --save-every 1 --eval-every 0 \
        --lr 1e38 --weight-decay 1e6 --warmup 0 shards
    [[ $(cd run && echo *) == 'config log.tsv' ]]
}

@test "a run too large for memory is refused with the amount that it needs" {
    fails 1 'too little memory: this run needs [0-9]{8,} MB.*smaller model' \
        train --device cpu --layers 1000 --width 65536 --steps 1 shards
    fails 1 'too little memory: this run needs [0-9]+ MB.*--accumulate' \
        tiny --layers 200 --width 64 --batch 4000000 --steps 1 shards
    [[ ! -e run ]]
}

@test "data that cannot be trained on is refused" {
    fails 1 '^train: absent: No such file' tiny absent
    prose 100 >text
    fails 1 '^train: text: is a file, not a shard directory' tiny text
    yes a | head -20 >lines
    tok --pairs lines lines | shard -q -o pairs
    fails 1 '^train: pairs: holds pairs, but a gpt2 model is a decoder alone' tiny --arch gpt2 pairs
    fails 1 '^train: pairs: holds pairs, but shards holds text' tiny --val-data pairs shards
    tok --train chars text >chars.json
    tok -v chars.json text | shard -q -o chars
    fails 1 '^train: chars: made with another tokenizer than shards' tiny --val-data chars shards
    [[ ! -e run ]]
}

@test "a stream on stdin gives the run that its shards give" {
    tiny --steps 4 shards
    prose 6000 | tok | tiny --steps 4 -o piped -
    same_run run piped
    grep -qx 'data = piped/spool' piped/config
    prose 6000 | tok | head -c -1 >cut-short
    fails 1 '^train: stdin: ' tiny -o broken - <cut-short
    [[ ! -e broken ]]
}

@test "conversations that do not fit are counted, and those with no reply left teach nothing" {
    { for i in 1 2 3; do conversation "$(printf '%060d' $i)" yes; done && conversation a b; } >chat
    tok --chat chat | shard -q --val 0 -o cut-off
    tiny --steps 4 --batch 1 --context 40 cut-off 2>err
    grep -q 'warning: 3 of 4 conversations are longer than the context of 40' err
    grep -q 'warning: 3 of 4 conversations have no reply' err
    [[ $(column loss run | grep -cx 0) == 3 && $(column grad_norm run | grep -cx 0) == 3 ]]
}

@test "conversations whose replies are all truncated away are refused" {
    for i in 1 2 3; do conversation "$(printf '%060d' $i)" yes; done | tok --chat | shard -q --val 0 -o cut-off
    fails 1 '^train: cut-off: no conversation has a reply within the context of 40.* longer --context' \
        tiny --steps 2 --context 40 cut-off
    [[ ! -e run ]]
}

@test "a batch's loss is the mean over its replies' tokens, however it is divided" {
    { conversation a b && conversation c "$(printf '%029d' 0)"; } | tok --chat | shard -q --val 0 -o chat
    options=(--context 64 --batch 2 --steps 12 --dropout 0 --precision fp32 --val-data chat --eval-every 1)
    tiny "${options[@]}" -o whole chat
    tiny "${options[@]}" --accumulate 2 -o parts chat
    near "$(column grad_norm whole | tail -1)" "$(column grad_norm parts | tail -1)" 1e-3
    # Each batch is all of the data, so a step's loss is the validation before it.
    near "$(column loss parts | tail -1)" "$(column val_loss parts | tail -2 | head -1)" 1e-4
}

@test "--init validates the model at step 0, and goes on gently from it" {
    tiny --steps 30 --arch gpt2 --optimizer adamw -o base shards
    train -q --init base/final.safetensors --steps 3 shards
    [[ $(column step run | xargs) == '0 1 2 3' ]]
    near "$(column val_loss run | head -1)" "$(column val_loss base | tail -1)" 1e-5
    grep -qx 'lr = 0.001' run/config
    grep -qx 'lr = 0.01' base/config
    [[ $(setting embed-lr --init base/final.safetensors --weight-init unit shards) == 0.001 ]]

    train -q --init base/final.safetensors --steps 3 --context 8 --batch 2 -o short shards
    [[ $(column tokens short | tail -1) == 48 ]]
    grep -qa '"model.context":"16"' short/final.safetensors
}

@test "--init refuses another shape, another tokenizer and a damaged model" {
    tiny --steps 1 --no-tie -o base shards
    model=base/best.safetensors
    fails 2 "width is 32, but the checkpoint's model has 16" train --init $model --width 32 shards
    fails 2 'arch is gpt2, but .* llama' train --init $model --arch gpt2 shards
    fails 2 'tie was given, but .* not tied' train --init $model --tie shards
    fails 2 'context is 17, but .* at most 16' train --init $model --context 17 shards
    prose 500 | tok --train chars >chars.json
    prose 500 | tok -v chars.json | shard -q -o chars
    fails 1 "^train: chars: made with another tokenizer.*tok -v $model" train --init $model chars
    damage $model 9000
    fails 1 "^train: $model: damaged" train --init $model shards
    [[ ! -e run ]]
}
