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
