#!/usr/bin/env bats
# Training on several shard directories, and validating on more.

load train
load mixture
load dpo

TINY+=(--threads 1 --precision fp32)

# text NAME BYTES FROM TO: shards of prose with its letters changed.
text() {
    prose "$2" | tr "$3" "$4" | tok | shard -q -o "$1" "${@:5}" >/dev/null
}

last() {
    column "$@" | tail -1
}

eval_loss() {
    ckpt-eval -q --device cpu --precision fp32 --threads 1 "$@" | awk '$1 == "loss" { print $2 }'
}

@test "weights set the shares, which otherwise go by size, and resuming keeps to them" {
    make_mixture_files
    tiny --batch 7 --steps 21 --eval-every 7 --weights 3,1 short long
    near "$(share_of_short run 147)" 0.75 0.0075
    tiny --batch 7 --steps 21 --eval-every 7 --weights 3,1 --stop-after 10 -o again short long
    train -q --resume -o again
    same_run run again
    train -q -c run/config -o copy
    same_run run copy
    tiny --epochs 1 -o sized short long
    near "$(share_of_short sized 64)" "$(awk 'BEGIN { print 24 / (24 + 40) }')" 1e-6
}

@test "each directory has its own validation loss, and the run's is their weighted mean" {
    text upper 3000 a-z A-Z
    text 'held "out"' 1000 a-i 1-9 --val 0
    train "${TINY[@]:1}" --steps 10 --weights 3,1 --also-val 'held "out"' shards upper 2>messages
    [[ $(head -1 run/log.tsv | cut -f 9-) == $'train_eval_loss\tval_loss:shards\tval_loss:upper\tval_loss:"held \\"out\\""' ]]
    read -r mean first second third < <(tail -1 run/log.tsv | cut -f 8,10-)
    near "$first" "$(eval_loss run/final.safetensors shards)" 1e-4
    near "$second" "$(eval_loss run/final.safetensors upper)" 1e-4
    near "$third" "$(prose 1000 | tr a-i 1-9 | tok | eval_loss run/final.safetensors -)" 1e-4
    near "$mean" "$(awk -v a="$first" -v b="$second" 'BEGIN { print 0.75 * a + 0.25 * b }')" 1e-5
    grep -E 'mixture: 25% from upper \(0\.0[56][0-9]* epochs\)' messages
    grep 'step 10: validation loss [0-9.]* on upper' messages
    train-plot run >chart
    tiny --steps 10 --weights 3,1 --val-data upper -o chosen shards upper
    near "$(last val_loss chosen)" "$second" 1e-6
    near "$(last val_loss:shards chosen)" "$first" 1e-6
}

@test "--also-val changes no weights, and a validation that was cut short is made up for" {
    text upper 3000 a-z A-Z
    text whole 3000 a a --val 0
    for data in shards whole; do
        set -- --steps 8 --eval-every 4 --force $data
        tiny "$@" -o plain
        tiny "$@" --also-val upper
        cmp plain/final.safetensors run/final.safetensors
        diff <(cut -f 1,2,5- plain/log.tsv) <(cut -f 1,2,5-9 run/log.tsv)
        [[ $(column val_loss:upper run | wc -w) == 2 ]]
        tiny "$@" --also-val upper --stop-after 4 -o again
        awk -F'\t' -v OFS='\t' '$1 == 4 { $8 = $9 = $10 = $11 = "" } 1' again/log.tsv >log
        mv log again/log.tsv
        train -q --resume -o again
        same_run run again
    done
}

@test "operands replace a config's whole mixture, and --also-val its list" {
    for name in b c d; do cp -r shards $name; done
    printf 'also-data = b\ndata = shards\nalso-val = c\nalso-val = d\n' >settings
    [[ $(setting also-data -c settings) == b && $(setting also-val -c settings | xargs) == 'c d' ]]
    [[ $(setting weights -c settings) == size ]]
    [[ -z $(setting also-data -c settings shards) && -z $(setting weights shards) ]]
    [[ $(setting also-data -c settings --also-val b shards c d | xargs) == 'c d' ]]
}

@test "train-plot's table shows how mixtures differ" {
    for name in b c d; do cp -r shards $name; done
    tiny --steps 2 -o one shards b d
    tiny --steps 2 -o two shards c d
    train-plot one two | grep -oE 'also-data|[bc],d' >found
    [[ $(xargs <found) == 'also-data b,d c,d' ]]
}

@test "resuming refuses another mixture, and follows one that has moved" {
    text upper 3000 a-z A-Z
    text digits 3000 a-i 1-9
    tiny --steps 8 -o whole shards upper
    tiny --steps 8 --stop-after 4 shards upper
    fails 2 'has weights = size, and cannot be resumed with weights = 3,1' train -q --resume --weights 3,1
    fails 1 'other directories, or in another order' train -q --resume upper shards
    fails 1 'not the data that' train -q --resume shards
    fails 1 'validated on other data' train -q --resume --also-val digits
    mv upper moved
    fails 1 'trained on upper, which is not there; name all' train -q --resume
    train -q --resume shards moved
    cmp whole/last.safetensors run/last.safetensors
}

@test "a stream mixes with directories, but not with the spool that it would replace" {
    prose 3000 | tok >stream
    tiny --steps 4 --stop-after 2 - shards <stream
    before=$(snapshot run)
    fails 2 'run/spool: would be replaced' tiny --force - run/spool <stream
    [[ $(snapshot run) == "$before" ]]
    train -q --resume
    [[ $(column val_loss:stdin run | wc -w) == 1 ]]
}

@test "bad weights and directories that cannot mix are refused" {
    make_mixture_files
    cp -r shards copy
    for weights in 3:1 3,,1 '3,1,' -1,2 nan,1 inf,1 ''; do
        fails 2 'weights.*as in 3,1' tiny --weights="$weights" shards copy
    done
    fails 2 'must be above 0.*--also-val' tiny --weights 1,0 shards copy
    fails 2 'would never be drawn' tiny --weights 1,1e-20 shards copy
    fails 2 'is 3,2,1, but 2 directories are trained on' tiny --weights 3,2,1 shards copy
    fails 2 'shards/: is named twice' tiny shards shards/
    fails 2 'only the first dataset can be a stream' tiny shards -
    fails 2 'not both' tiny --also-data short shards copy
    fails 2 'past the limit of 64' tiny {1..65}
    fails 1 'short: holds chat, but shards holds text' tiny shards short
    echo '{% for m in messages %}{{ m.role }}: {{ m.content }}.{% endfor %}{% if add_generation_prompt %}assistant: {% endif %}' >template
    conversation a b | tok --chat --template template | shard -q --val 0 -o styled
    fails 1 'styled: made with another chat template than short' tiny short styled
    prose 6000 >sample.txt
    tok -q --train 270 sample.txt >vocab
    tok -v vocab sample.txt | shard -q -o merged
    fails 1 'merged: made with another tokenizer than shards' tiny shards merged
    fails 1 'merged: made with another tokenizer than shards' tiny --also-val merged shards
    text few 10 a a --val 0
    fails 1 'few: 1[01] training tokens are too few for a context of 16' tiny shards few
    [[ ! -e run ]]
}

@test "pairs mix batch by batch under a token budget, or else pair by pair" {
    tok --pairs <(seq 100 199) <(seq 100 | sed 's/.*/x/') | shard -q -o few
    tok --pairs <(seq 100 159) <(seq 60 | sed 's/.*/xyz/') | shard -q -o many
    set -- -q --device cpu --threads 1 --layers 1 --width 16 --context 8 --steps 16 --weights 3,1 few many
    # With its end token, a translation has 2 or 4 tokens.
    train "$@" --batch 4 -o fixed
    [[ $(last tokens fixed) == $((16 * (3 * 2 + 4))) ]]
    train "$@" --batch-tokens 8
    diff <(column tokens run | awk '{ print $1 - before; before = $1 }' | sort | uniq -c | xargs) <(echo 12 4 4 8)
    train "$@" --batch-tokens 8 --stop-after 7 -o again
    train -q --resume -o again
    same_run run again
}

@test "preferences mix, and each directory validates as it does alone" {
    make_dpo_files
    preferences 60 | sed 1,40d | tok --preferences --template none | shard -q --val 0.25 -o more
    set -- -q --device cpu --precision fp32 --threads 1 --init base --batch 4 --lr 0.01 --steps 6 \
        --eval-every 3 --weights 1,3 liked more
    train "$@"
    near "$(column loss run | sed -n 2p)" 0.693147 1e-5
    train "$@" --val-data more -o alone
    diff <(column val_loss:more run) <(column val_loss alone)
    train "$@" --stop-after 2 -o again
    rm base
    train -q --resume -o again
    same_run run again
}
