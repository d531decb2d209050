# Decoding on the emulated GPU: what a step costs the host, and that it gives the CPU's tokens.

load emulated

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    prose 4000 | tok | shard -q --val 0 -o data >/dev/null
    for arch in gpt2 llama speedrun; do
        train -q -o $arch --arch $arch --device cpu --precision fp32 --threads 1 --layers 1 \
            --heads 2 --width 32 --ffn 32 --context 24 --batch 4 --steps 40 --warmup 0 --lr 0.01 \
            data >/dev/null
    done
    printf '%s\n' 'the k' 'a far' 'spoke to' 'at d' 'queen o' >prompts
}

# continue_lines DEVICE [OPTION...]: continues the first $PROMPTS prompts, with $MODEL.
continue_lines() {
    head -n "${PROMPTS:-5}" "$BATS_FILE_TMPDIR/prompts" >prompts
    sample -q "${MODEL:-$BATS_FILE_TMPDIR/llama/final.safetensors}" --threads 1 --seed 1 --lines \
        --device "$@" <prompts
}

# cost_of_four_steps [OPTION...]: graph launches, other launches, downloads, and their bytes.
cost_of_four_steps() {
    local tokens
    for tokens in 4 8; do
        rm -f counts
        continue_lines cuda -n $tokens "$@" >/dev/null || return
        for name in graph_launches direct_launches downloads downloaded_bytes; do
            counted $name
        done >after-$tokens
    done
    (($(counted direct_launches) > 0)) || return
    paste after-4 after-8 | awk '{ print $2 - $1 }' | xargs | tee /dev/stderr
}

# same_as_the_cpu [OPTION...]: the ids are the same, and the log-probabilities near.
same_as_the_cpu() {
    for device in cpu cuda; do
        continue_lines $device --precision fp32 --ids --logprobs "$@" >$device.txt
    done
    (($(cut -f 1 cpu.txt | xargs -n 1 | sort -u | wc -l) > 3))
    cmp <(cut -f 1 cpu.txt) <(cut -f 1 cuda.txt)
    paste <(xargs -n 1 <cpu.txt) <(xargs -n 1 <cuda.txt) | awk '($1 - $2) ^ 2 > 1e-7 { exit 1 }'
}

@test "a steady decode step is one graph launch, and downloads only the token ids" {
    [[ $(PROMPTS=1 cost_of_four_steps --ignore-eot -t 0) == "4 0 4 $((4 * 4))" ]]
    set -- --ignore-eot --top-k 9 --top-p 0.9 --repeat-penalty 1.2
    [[ $(cost_of_four_steps "$@") == "4 0 4 $((4 * 5 * 4))" ]]
    MODEL=$BATS_FILE_TMPDIR/gpt2/final.safetensors
    [[ $(PROMPTS=3 cost_of_four_steps --regex '[a-z ]{20}') == "4 0 4 $((4 * 3 * 4))" ]]
}

@test "log-probabilities add one download of a double for each sequence" {
    [[ $(PROMPTS=3 cost_of_four_steps --ignore-eot --ids --logprobs) == "4 0 8 $((4 * 3 * 12))" ]]
}

@test "a seed gives the CPU's tokens and log-probabilities, with penalties, past the context" {
    EMULATED_CUDA_ORDER=shuffle same_as_the_cpu -n 22 -t 1.2 --top-k 9 --top-p 0.9 --min-p 0.02 \
        --repeat-penalty 1.3
}

@test "n-gram and value embeddings give the CPU's tokens in a padded batch" {
    MODEL=$BATS_FILE_TMPDIR/speedrun/final.safetensors PROMPTS=3 same_as_the_cpu -n 8 --ignore-eot
    (($(counted graph_launches) >= 6))
}

@test "constraints give the CPU's tokens, as the batch shrinks" {
    same_as_the_cpu --regex '[a-m]{2,9}\.'
    same_as_the_cpu -t 0 --choice ing --choice ' land' --choice awn --choice 'f a'
}

@test "the rows of an odd vocabulary's logits are aligned for cuBLASLt" {
    LMPIPE_CUDA_LOG=log continue_lines cuda -n 2 >/dev/null
    vocabulary=$(ckpt-convert --info "$BATS_FILE_TMPDIR/llama/final.safetensors" |
        awk '$1 == "vocabulary" { print $2 }')
    ((vocabulary % 8 > 0))
    grep "^gemm: M=8 N=$((vocabulary / 8 * 8)) K=32 NT bf16 to fp32" log
    run ! grep 'not aligned' log
}

@test "a quantized model decodes the CPU's tokens, in one graph launch a step" {
    MODEL=q4_0.gguf
    ckpt-convert -q --dtype q4_0 "$BATS_FILE_TMPDIR/llama/final.safetensors" $MODEL >/dev/null
    PROMPTS=2 same_as_the_cpu -n 6
    same_as_the_cpu -n 6
    [[ $(cost_of_four_steps --ignore-eot) == "4 0 4 $((4 * 5 * 4))" ]]
}

# The model takes 4 MB in bf16, and 3 MB less in q4_0.
@test "quantized weights stay so in the GPU's memory, and QLoRA's plan counts them so" {
    train -q -o run --arch llama --device cpu --threads 1 --layers 1 --heads 2 --width 256 \
        --ffn 2304 --context 8 --batch 1 --steps 1 --weight-init unit "$BATS_FILE_TMPDIR/data" >/dev/null
    ckpt-convert -q --dtype q4_0 run/final.safetensors q4_0.safetensors >/dev/null
    set -- sample -q --device cuda -n 1 -p a
    EMULATED_CUDA_MEMORY=39000000 "$@" q4_0.safetensors
    EMULATED_CUDA_MEMORY=39000000 fails 1 'out of memory' "$@" run/final.safetensors
    planned() {
        train --print-config --device cuda --lora 1 --init "$1" -o lora "$BATS_FILE_TMPDIR/data" |
            awk '$2 == "memory:" { print $3 }'
    }
    near $(($(planned run/final.safetensors) - $(planned q4_0.safetensors))) 3 1
}

@test "the GPU's memory decides how many lines are decoded together" {
    train -q -o run --device cpu --threads 1 --layers 1 --heads 2 --width 32 --context 1024 \
        --batch 1 --steps 1 --weight-init unit "$BATS_FILE_TMPDIR/data" >/dev/null
    printf 'a\n%.0s' {1..70} >prompts
    # A line takes 128 KiB of KV cache, and the device 35 MB for itself. Each batch is one download.
    for memory_and_batches in 50000000:3 70000000:2 100000000:1; do
        rm -f counts
        EMULATED_CUDA_MEMORY=${memory_and_batches%:*} \
            sample -q run/final.safetensors --device cuda --lines -n 1 <prompts >lines
        (($(wc -l <lines) == 70 && $(counted downloads) == ${memory_and_batches#*:}))
    done
}
