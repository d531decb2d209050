# What a training step costs the host, as the emulated GPU counts it.

load emulated
load ../tools/dpo

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    prose 4000 | tok | shard -q --val 0 -o data >/dev/null
}

# fit STEPS [OPTION...]: a run with no validation, and fresh counts.
fit() {
    rm -f counts
    train -q --force --device cuda --threads 1 --layers 1 --heads 2 --width 16 --ffn 24 \
        --context 8 --batch 2 --steps "$@" "$BATS_FILE_TMPDIR/${DATA_SET:-data}" >/dev/null
}

launches() {
    echo $(($(counted launches) + $(counted gemms)))
}

# AdamW takes one launch for the matrices that Muon takes from it.
@test "Muon takes at most 120 launches for 12 layers" {
    fit 1 --layers 12 --optimizer adamw
    others=$(($(launches) - 1))
    fit 1 --layers 12 --optimizer muon
    echo "$(($(launches) - others)) launches"
    (($(launches) > others + 15 && $(launches) <= others + 120))
}

@test "from the second step on, the passes, the gradient's norm and the update are a graph each" {
    fit 5
    (($(counted graph_launches) == 3 * 4))
}

# Of GPT-2's four biases in a layer, only that of q, k and v has a pass of its own.
@test "a layer of GPT-2 takes at most 30 launches, and --recompute changes no bit" {
    set -- --arch gpt2 --optimizer adamw --precision bf16 --dropout 0
    fit 1 "$@" --layers 2
    two=$(launches)
    fit 1 "$@" --layers 3 -o plain
    echo "$(($(launches) - two)) launches"
    (($(launches) > two && $(launches) <= two + 30))
    fit 1 "$@" --layers 3 -o recomputed --recompute
    cmp plain/final.safetensors recomputed/final.safetensors
}

# replays SHAPES OPTION...: 12 steps follow the CPU's, and all but the first of each shape are three
# graphs. A validation after each step, which displaces the prefetched batch, changes no bit.
replays() {
    local shapes=$1
    set -- -q --force --threads 1 --precision fp32 --steps 12 --accumulate 1 --lr 0.01 "${@:2}"
    train "$@" --device cpu --eval-every 0 -o cpu
    train "$@" --device cuda --eval-every 0 -o gpu
    echo "$(counted graph_launches) graph launches"
    (($(counted graph_launches) >= 2 * 11 + 12 - shapes))
    paste <(cut -f 2,6,7 cpu/log.tsv) <(cut -f 2,6,7 gpu/log.tsv) | tee /dev/stderr | awk '
        NR > 1 { wrong += $1 != $4 || !(($2 - $5) ^ 2 + ($3 - $6) ^ 2 < 1e-6) }
        END { exit wrong || NR != 13 }'
    train "$@" --device cuda --eval-every 1 --eval-tokens 20 -o validated
    cmp <(cut -f 2,6,7 gpu/log.tsv) <(grep -v '^0' validated/log.tsv | cut -f 2,6,7)
}

# speedrun is llama with tables of values and n-grams, in which the padding has rows too.
@test "conversations of any length are padded to a few shapes, and replayed" {
    prose 1500 | fold -w 90 | awk '{ n = NR * 7 % 40 + 5
        printf "{\"messages\":[{\"role\":\"user\",\"content\":\"%s\"},", substr($0, 1, n)
        printf "{\"role\":\"assistant\",\"content\":\"%s.\"}]}\n", substr($0, n, NR * 5 % 23) }' |
        tok --chat | shard -q -o chats
    replays 6 --arch speedrun --ngrams 3 --layers 1 --heads 2 --width 16 --ffn 24 --context 128 \
        --batch 3 chats
}

@test "so are pairs" {
    prose 600 | tr ' ' '\n' | head -n 100 >words
    tok --pairs words <(tac words) | shard -q -o pairs
    replays 4 --layers 1 --heads 2 --width 16 --ffn 24 --batch-tokens 100 pairs
}

@test "so are DPO's preferences" {
    make_dpo_files
    replays 3 --init base --batch 4 liked
}
