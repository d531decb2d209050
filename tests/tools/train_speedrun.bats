#!/usr/bin/env bats
# train --arch speedrun: value embeddings and hashed n-gram embeddings, in every tool.

load train

loss() {
    ckpt-eval --precision fp32 "$@" | sed -n 's/^loss\t//p'
}

@test "a run is the same when resumed, recomputed, or on other threads" {
    options=(--arch speedrun --layers 2 --steps 6 --dropout 0.1)
    tiny "${options[@]}" --threads 1 shards
    tiny "${options[@]}" --threads 2 --stop-after 3 -o again shards
    train -q -o again --resume
    same_run run again
    train -q -c run/config -o repeated
    same_run run repeated
    tiny "${options[@]}" --recompute -o recomputed shards
    diff <(column loss run) <(column loss recomputed)
}

# In aabb repeated, the next byte is a function of the bigram. A window of 1 blinds attention.
@test "n-gram embeddings learn what no single token tells" {
    printf 'aabb%.0s' {1..200} | tok | shard -q -o pattern
    options=(--arch speedrun --steps 60 --dropout 0 --window 1 --no-value-embeddings)
    tiny "${options[@]}" -o with pattern
    tiny "${options[@]}" --ngrams 0 -o without pattern
    near "$(column val_loss with | tail -1)" 0 0.2
    near "$(column val_loss without | tail -1)" 0.693 0.1 # ln 2
    near "$(loss without/final.safetensors pattern)" "$(column val_loss without | tail -1)" 0.01
}

# ngrams ARGUMENT...: the rows and the longest n-gram of the model that train would make.
ngrams() {
    train --print-config "$@" | sed -nE 's/^# block:.* ngram-rows ([0-9]+), ngrams ([0-9]).*/\1 \2/p'
}

@test "a config records only the n-gram settings that were given" {
    tiny --arch speedrun --steps 1 shards
    [[ $(ngrams -c run/config) == '256 4' ]]
    train -q -c run/config --arch llama -o llama
    tiny --arch llama --steps 1 -o plain shards
    same_run llama plain
    train -q -c run/config --ngrams 0 -o without
    [[ $(grep ngram without/config) == 'ngrams = 0' ]]
}

@test "the n-grams are sized from the data" {
    [[ $(ngrams --arch speedrun shards) == '256 4' ]]
    seq 50000 | tok | shard -q --val 0 -o numbers # 288,894 tokens
    [[ $(ngrams --arch speedrun numbers) == '2048 4' ]]
    seq 5000 | tok --train 600 >vocabulary.json
    seq 5000 | tok -v vocabulary.json | shard -q -o subwords
    [[ $(ngrams --arch speedrun subwords) == *' 2' ]]
    [[ $(setting 'ngram(s|-rows)' --ngrams 3 --ngram-rows 77 shards | xargs) == '77 3' ]]
    fails 2 'ngrams is 1, but must be 0 or from 2 to 8' tiny --ngrams 1 shards
    fails 2 'need ngram-rows of at least 1' tiny --ngrams 2 --ngram-rows 0 shards
    fails 2 '--ngram-rows has no effect without --ngrams' tiny --ngram-rows 64 shards
}

@test "decoding and beam search read the n-grams that reach into the KV cache" {
    tiny --arch speedrun --steps 40 shards
    options=(-q --precision fp32 --ignore-eot run/final.safetensors)
    text=the
    for _ in 1 2 3 4 5 6; do # each from a new prompt, with nothing cached
        text=$(sample "${options[@]}" -t 0 -n 1 --echo -p "$text" && echo .)
        text=${text%.}
    done
    [[ $(sample "${options[@]}" -t 0 -n 6 --echo -p the && echo .) == "$text". ]]
    [[ $(sample "${options[@]}" --beam 1 -n 6 --echo -p the && echo .) == "$text". ]]
}

@test "it is quantized and fine-tuned, but refused on export" {
    tiny --arch speedrun --width 32 --steps 20 shards
    ckpt-convert -q --dtype q8_0 -o small.safetensors run/final.safetensors
    near "$(loss small.safetensors shards)" "$(loss run/final.safetensors shards)" 0.02
    train -q --init small.safetensors --lora 2 --steps 2 -o adapter shards
    near "$(column val_loss adapter | head -1)" "$(loss small.safetensors shards)" 0.02
    for format in hf gguf; do
        fails 1 'cannot express value embeddings, as speedrun has' \
            ckpt-convert --to $format -o out run/final.safetensors
    done
    tiny --ngrams 2 --steps 1 -o mixed shards
    fails 1 'cannot express n-gram embeddings' ckpt-convert --to hf -o out mixed/final.safetensors
    [[ ! -e out ]]
}
