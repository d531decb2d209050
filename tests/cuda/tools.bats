# The tools on the emulated GPU, against the same tools on the CPU.

load emulated
load ../tools/dpo

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    prose 4000 >text
    tok text | shard -q -o data >/dev/null
    tok --pairs <(head -c 300 text | tr ' ' '\n' | head -n 40) <(tr ' ' '\n' <text | tail -n 40) |
        shard -q -o pairs >/dev/null
}

# fit RUN DEVICE PRECISION [OPTION...]: a few steps of a tiny model. A step is captured as a graph
# the second time that it is seen, and replayed from then on.
fit() {
    train -q -o "$1" --device "$2" --precision "$3" --threads 1 --layers 1 --heads 2 --width 16 \
        --ffn 24 --context 12 --batch 4 --accumulate 2 --dropout 0.1 --steps 5 --warmup 0 \
        --lr 0.01 --eval-tokens 48 "${@:4}" "$BATS_FILE_TMPDIR/${DATA_SET:-data}" >/dev/null
}

# same_run A B TOLERANCE: the losses and gradient norms of all five steps agree.
same_run() {
    paste <(cut -f 6-8 "$1/log.tsv") <(cut -f 6-8 "$2/log.tsv") | tee /dev/stderr |
        awk -F '\t' -v tolerance="$3" '
            NR == 1 { next }
            $1 != "" { steps++ }
            $0 ~ /nan|inf/ { wrong = 1 }
            { for (i = 1; i <= 3; i++) wrong += ($i - $(i + 3)) ^ 2 > tolerance ^ 2 }
            END { exit wrong || steps != 5 }'
}

trains_as_the_cpu_does() {
    fit cpu cpu fp32 "$@"
    for order in forward reverse shuffle; do
        EMULATED_CUDA_ORDER=$order fit "fp32-$order" cuda fp32 "$@"
        EMULATED_CUDA_ORDER=$order fit "bf16-$order" cuda bf16 "$@"
        same_run cpu "fp32-$order" 0.0002
        same_run cpu "bf16-$order" 0.03
        cmp fp32-forward/last.safetensors "fp32-$order/last.safetensors"
        cmp bf16-forward/last.safetensors "bf16-$order/last.safetensors"
    done
    (($(counted graph_launches) >= 6 * 3))
}

@test "gpt2 trains as on the CPU, to the same bits in every thread order" {
    trains_as_the_cpu_does --arch gpt2
}

@test "quadtrix trains as on the CPU, to the same bits in every thread order" {
    trains_as_the_cpu_does --arch quadtrix
}

@test "llama trains as on the CPU, to the same bits in every thread order" {
    trains_as_the_cpu_does --arch llama --kv-heads 1
}

@test "speedrun trains as on the CPU" {
    set -- --arch speedrun --kv-heads 1 --ngrams 3 --ngram-rows 37
    fit cpu cpu fp32 "$@"
    EMULATED_CUDA_ORDER=shuffle fit fp32 cuda fp32 "$@"
    EMULATED_CUDA_ORDER=reverse fit bf16 cuda bf16 "$@"
    same_run cpu fp32 0.0002
    same_run cpu bf16 0.03
    (($(counted graph_launches) >= 2 * 4 * 4))
}

# The CPU would round a model of this width to 8 bits.
@test "int8 is bf16 on a GPU, and train says so" {
    set -- --device cuda --threads 1 --layers 1 --heads 2 --width 128 --ffn 128 --context 4 --batch 1 \
        --steps 2 --optimizer adamw --weight-init unit --eval-every 0 "$BATS_FILE_TMPDIR/data"
    train -q -o bf16 --precision bf16 "$@"
    run -0 train -o int8 --precision int8 "$@"
    [[ $output =~ device:\ cuda:0\ .*\),\ bf16, ]]
    cmp bf16/final.safetensors int8/final.safetensors
}

@test "a LoRA adapter trains as on the CPU, and samples the same" {
    fit base cpu fp32 --arch llama --kv-heads 1
    for where in 'cpu fp32' 'cuda fp32' 'cuda bf16'; do
        # shellcheck disable=SC2086
        fit "${where/ /-}" $where --init base/final.safetensors --lora 3
    done
    same_run cpu-fp32 cuda-fp32 0.0002
    same_run cpu-fp32 cuda-bf16 0.03
    greedy=(sample -t 0 -n 6 -p the --precision fp32 cpu-fp32/final.safetensors)
    cmp <("${greedy[@]}" --device cpu) <("${greedy[@]}" --device cuda)
}

@test "encdec trains as on the CPU, though its batches are padded" {
    export DATA_SET=pairs
    fit cpu cpu fp32
    EMULATED_CUDA_ORDER=shuffle fit fp32 cuda fp32
    EMULATED_CUDA_ORDER=reverse fit bf16 cuda bf16
    same_run cpu fp32 0.0002
    same_run cpu bf16 0.03
}

@test "odd shapes train as on the CPU: width 30, and head size 24" {
    for width in 30 48; do
        fit cpu cpu fp32 --force --width "$width"
        fit gpu cuda bf16 --force --width "$width"
        same_run cpu gpu 0.03
    done
}

@test "a run stopped on one device goes on on the other" {
    fit whole cpu fp32
    fit to-gpu cpu fp32 --stop-after 2
    train -q -o to-gpu --resume --device cuda
    same_run whole to-gpu 0.0002
    fit to-cpu cuda fp32 --stop-after 2
    train -q -o to-cpu --resume --device cpu
    same_run whole to-cpu 0.0002
}

@test "stopping and resuming on the GPU changes no bit" {
    fit whole cuda bf16
    fit parts cuda bf16 --stop-after 3
    train -q -o parts --resume --device cuda
    cmp whole/final.safetensors parts/final.safetensors
}

@test "ckpt-eval scores a checkpoint from the GPU as the CPU does" {
    fit run cuda bf16 --arch llama --kv-heads 1
    prose 100 >text
    loss() {
        ckpt-eval -q run/final.safetensors text "$@" | awk '$1 == "loss" { print $2 }'
    }
    expected=$(loss --device cpu --precision fp32)
    near "$(loss --device cuda --precision fp32)" "$expected" 0.0002
    near "$(loss --device cuda --precision bf16)" "$expected" 0.02
}

@test "greedy sampling from a checkpoint of the CPU's gives the CPU's text, past the context" {
    for arch in gpt2 llama; do
        fit "$arch" cpu fp32 --arch "$arch" --steps 150
        for device in cpu cuda; do
            sample -q "$arch/final.safetensors" --device "$device" --precision fp32 -t 0 -n 20 \
                -p 'the k' >"$device.txt"
        done
        (($(fold -w 1 cpu.txt | sort -u | wc -l) > 3))
        cmp cpu.txt cuda.txt
    done
}

@test "quantized models score on the GPU as they do in the CPU's integers" {
    fit run cpu fp32 --arch llama --width 32 --ffn 64 --steps 40
    prose 100 >text
    loss() {
        ckpt-eval -q "$model" text "$@" | awk '$1 == "loss" { print $2 }'
    }
    for model in q8_0.safetensors q4_0.gguf; do
        ckpt-convert -q --dtype "${model%.*}" run/final.safetensors $model >/dev/null
        ckpt-convert --info $model | grep $'mlp_out.weight\t'"${model%.*}"
        expected=$(loss --device cpu --precision fp32)
        near "$(loss --device cuda --precision fp32)" "$expected" 0.0002
        near "$(loss --device cuda --precision bf16)" "$expected" 0.02
    done
    (($(counted launches) > 0))
}

@test "QLoRA trains and resumes as on the CPU" {
    fit base cpu fp32 --arch llama --width 32 --ffn 64
    ckpt-convert -q --dtype q4_0 base/final.safetensors q4_0.gguf >/dev/null
    fit cpu cpu fp32 --init q4_0.gguf --lora 3 --width 32 --ffn 64
    fit bf16 cuda bf16 --init q4_0.gguf --lora 3 --width 32 --ffn 64
    fit fp32 cuda fp32 --init q4_0.gguf --lora 3 --width 32 --ffn 64 --stop-after 2
    train -q -o fp32 --resume --device cuda
    same_run cpu fp32 0.001
    same_run cpu bf16 0.03
}

@test "chat gives the CPU's replies, by --beam too, as its cache is kept and turns are dropped" {
    fit run cpu fp32 --arch llama --context 24 --steps 150
    printf '%s\n' 'the k' 'a f' 'spoke t' 'at d' >turns
    for device in cpu cuda; do
        chat -q run/final.safetensors --system of --device "$device" --precision fp32 -t 0 -n 6 \
            <turns >"$device.txt"
        chat -q run/final.safetensors --system of --device "$device" --precision fp32 --beam 3 \
            -n 6 <turns >"$device-beam.txt"
    done
    (($(sort -u cpu.txt | wc -l) > 2 && $(counted launches) > 0))
    cmp cpu.txt cuda.txt
    (($(sort -u cpu-beam.txt | wc -l) > 1))
    cmp cpu-beam.txt cuda-beam.txt
}

@test "a beam search gives the CPU's translations and their log-probabilities" {
    prose 60 | fold -w 6 >sources
    tok --pairs sources <(tr aeo eoa <sources) | shard -q --val 0 |
        xargs train -q --device cpu --threads 1 --arch encdec --layers 1 --heads 2 --width 16 \
            --context 8 --steps 40 --warmup 5 --lr 0.02 >/dev/null
    for device in cpu cuda; do
        head -n 3 sources | sample -q run/final.safetensors --device "$device" --precision fp32 \
            --beam 3 --ids --logprobs >"$device.txt"
    done
    (($(counted launches) > 0 && $(cut -f 1 cpu.txt | wc -w) > 6))
    paste <(xargs -n 1 <cpu.txt) <(xargs -n 1 <cuda.txt) | awk '($1 - $2) ^ 2 > 1e-7 { exit 1 }'
}

@test "too little device memory is reported before training, with an amount that is enough" {
    export EMULATED_CUDA_MEMORY=40000000
    fails 1 'needs [0-9]+ MB, and cuda:0 .* has [0-9]+ MB' fit run cuda bf16 2>message
    (($(counted launches) == 0))
    [[ $(<message) =~ needs\ ([0-9]+)\ MB.*has\ ([0-9]+)\ MB ]]
    EMULATED_CUDA_MEMORY=$((EMULATED_CUDA_MEMORY + (BASH_REMATCH[1] - BASH_REMATCH[2]) * 1000000))
    fit run cuda bf16
}

@test "a GPU changes no default, but a value of --flops is suggested where it would" {
    local options=(--threads 1 --context 8 --batch 1 --layers 1 --width 16 --eval-every 0 "$BATS_FILE_TMPDIR/data")
    diff <(train --print-config --device cpu "$BATS_FILE_TMPDIR/data" | grep -vE '^(device|# memory)') \
        <(train --print-config --device cuda "$BATS_FILE_TMPDIR/data" | grep -vE '^(device|# memory)')
    run -0 train --device cuda --stop-after 1 "${options[@]}"
    [[ $output == *'try --flops 2e+13'* ]]
    for other in --device=cpu --flops=2e13 --steps=1; do
        run -0 train --force --device cuda "$other" --stop-after 1 "${options[@]}"
        [[ $output != *--flops* ]]
    done
}

@test "--device cuda says what is missing" {
    EMULATED_CUDA_DEVICE=no-driver fails 1 'no NVIDIA driver' fit run cuda bf16
    EMULATED_CUDA_DEVICE=none fails 1 'driver shows no GPU' fit run cuda bf16
    EMULATED_CUDA_DEVICE=sm_75 fails 1 'capability 7.5; 8.0 or later' fit run cuda bf16
    fails 1 'no cuda:1; .* shows 1 GPU' fit run cuda:1 bf16
}

@test "auto never takes the emulated GPU" {
    fit run auto auto
    [[ ! -e counts ]]
}

@test "with no driver, auto loads nothing of CUDA, and --device cuda names the driver" {
    ! /sbin/ldconfig -p | grep 'libcuda\.so\.1' || skip 'this machine has an NVIDIA driver'
    unset LMPIPE_CUDA_PLUGIN
    LD_DEBUG=files fit run auto auto 2>loaded
    grep -q 'file=libtensor' loaded
    run ! grep -E 'file=.*(/cuda\.so|libcublas|libcudart)' loaded
    fails 1 'no NVIDIA driver .*libcuda.so.1' fit other cuda auto
}

@test "DPO trains as on the CPU, with samples between its steps" {
    make_dpo_files
    set -- -q --threads 1 --init base --batch 2 --steps 4 --lr 0.01 --eval-tokens 60 --force liked
    for method in --lora=4 --seed=1; do
        train "$@" $method --device cpu --precision fp32 -o cpu
        train "$@" $method --device cuda --precision fp32 --sample 3 -o fp32 2>messages
        run ! grep sample messages
        train "$@" $method --device cuda --precision bf16 -o bf16
        same_dpo_log cpu fp32 0.0002
        same_dpo_log cpu bf16 0.03
    done
}
