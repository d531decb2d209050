# The stages of tests/gpu/stage that time training beside PyTorch, and decoding beside transformers.
# shellcheck disable=SC2154,SC2164 # tests/gpu/stage sets the variables, and -e

declare -A shapes=(
    [gpt2]='--layers 12 --heads 12 --width 768 --context 1024 --batch 32'
    [quadtrix]='--layers 10 --heads 4 --width 96 --context 256 --batch 48'
    [decoding]='--layers 12 --heads 12 --kv-heads 4 --width 768 --ffn 2048 --context 256'
)
declare -A goals=([gpt2]=1.0 [quadtrix]=1.5)
vocabulary=50257 words=1500000 timed_steps=40 decoded_tokens=192 torch_device=cuda

if [[ -n ${EMULATED:-} ]]; then
    tiny='--layers 1 --heads 2 --width 32 --context 16'
    shapes=([gpt2]="$tiny --batch 2" [quadtrix]="$tiny --batch 2" [decoding]="$tiny --kv-heads 1 --ffn 32")
    vocabulary=1001 words=20000 timed_steps=12 decoded_tokens=3 torch_device=cpu
fi

# Made-up words of Zipf-like frequencies, which are enough for a vocabulary of GPT-2's size.
stage_benchmark-data() {
    mkdir -p "$work/benchmark"
    cd "$work/benchmark"
    awk -v words="$words" 'BEGIN {
        for (i = 1; i <= words; i++) {
            word = " "
            for (n = int(exp(14 * rand())) * 7919; n > 0; n = int(n / 26))
                word = word sprintf("%c", 97 + n % 26)
            printf "%s%s", word, i % 20 ? "" : "\n"
        } }' >text
    tok -q --train "$vocabulary" text >tokenizer.json
    tok -q -v tokenizer.json text | shard -q >/dev/null
    shard --info shards | grep -w "$vocabulary"
}

require_module() {
    "$python" -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))' "$1" ||
        skip "$python has no $1"
}

# peer SHAPE STEPS
peer() {
    require_module torch
    # shellcheck disable=SC2086 # a shape is several options
    in_time "$python" tests/gpu/torch_step.py --arch "$1" ${shapes[$1]} \
        --vocabulary "$vocabulary" --device "$torch_device" --steps "$2"
}

# Fills PyTorch's cache of compiled kernels, leaving the cores to the other stages.
warm_up() {
    renice -n 19 $$ >/dev/null || true
    "$@" || case $? in
    124 | 137) echo "the time ran out; the timing will compile the rest" && exit 75 ;;
    *) exit 1 ;;
    esac
}

# PyTorch tuned its kernels while it shared the GPU, so it is made to tune them again.
forget_tuning() {
    mkdir -p "$work/benchmark" "$TORCHINDUCTOR_CACHE_DIR"
    find "$TORCHINDUCTOR_CACHE_DIR" -name '*.best_config' -delete
}

stage_torch-compile() {
    warm_up peer "$1" 5
}

stage_torch-time() {
    forget_tuning
    peer "$1" "$timed_steps" | tee "$work/benchmark/torch-$1"
}

median() {
    sort -g | awk '{ numbers[NR] = $1 } END { print numbers[int((NR + 1) / 2)]; exit NR == 0 }'
}

# The median of the later steps, against PyTorch's if it ran. The emulator's speed is not judged.
stage_benchmark() {
    local ours theirs=
    cd "$work/benchmark"
    # shellcheck disable=SC2086 # a shape is several options
    train -o "$1" --force --arch "$1" ${shapes[$1]} --device cuda --precision bf16 --dropout 0 \
        --optimizer adamw --lr 3e-4 --clip 1 --accumulate 1 --steps "$timed_steps" --eval-every 0 \
        --save-every 0 shards
    ours=$(column step_ms "$1" | tail -n +11 | median)
    rm -f "$1"/*.safetensors
    [[ ! -f torch-$1 ]] || theirs=$(awk '$1 == "step_ms" { print $2 }' "torch-$1")
    [[ -n $theirs ]] || skip "$ours ms a step; there is no time of PyTorch's to compare"
    awk -v ours="$ours" -v theirs="$theirs" -v goal="${goals[$1]}" 'BEGIN {
        printf "%.2f ms a step, PyTorch %.2f: %.2f times as fast, for a goal of %s\n",
            ours, theirs, theirs / ours, goal
        exit !(theirs / ours >= goal) }' || [[ -n ${EMULATED:-} ]]
}

# One step leaves the weights as good as random.
stage_benchmark-model() {
    cd "$work/benchmark"
    # shellcheck disable=SC2086 # a shape is several options
    train -q -o decoding --force --arch llama ${shapes[decoding]} --tie --device cpu --optimizer sgd \
        --lr 1e-6 --batch 1 --steps 1 --weight-init unit --eval-every 0 shards
    ckpt-convert -q --dtype bf16 decoding/final.safetensors decoding.safetensors
    rm -r decoding
}

# decoding_peer STREAMS ROUNDS
decoding_peer() {
    require_module transformers
    # shellcheck disable=SC2086 # a shape is several options
    HF_HUB_OFFLINE=1 in_time "$python" tests/gpu/transformers_decode.py ${shapes[decoding]} --streams "$1" \
        --vocabulary "$vocabulary" --tokens "$decoded_tokens" --device "$torch_device" --rounds "$2"
}

stage_transformers-compile() {
    warm_up decoding_peer "$1" 1
}

stage_transformers-time() {
    forget_tuning
    decoding_peer "$1" 3 | tee "$work/benchmark/transformers-$1"
}

# stage_benchmark-decoding STREAMS: the median of three runs, against transformers' better mode.
stage_benchmark-decoding() {
    local ours seed
    cd "$work/benchmark"
    for seed in 1 2 3; do
        seq "$1" | sample -q decoding.safetensors --device cuda --precision bf16 --lines --ids -t 0.8 \
            --seed "$seed" --ignore-eot -n "$decoded_tokens" --stats 2>&1 >decoded | tee "stats-$1-$seed"
        (($(wc -w <decoded) == $1 * decoded_tokens))
    done
    ours=$(awk '$1 == "tokens_per_second" { print $2 }' "stats-$1"-? | median)
    grep -s '^tokens_per_second' "transformers-$1" ||
        skip "$ours tokens/s; there is no rate of transformers' to compare"
    awk -v ours="$ours" '$1 == "tokens_per_second" { modes++; if ($2 > best) { best = $2; mode = $5 } }
        END { printf "%.0f tokens/s, transformers %.0f (%s cache%s): %.2f times as fast\n", ours, best,
            mode, modes < 2 ? "; its compiled mode did not finish" : "", ours / best }' "transformers-$1"
}
