#!/usr/bin/env bats
# Hugging Face folders and GGUF files, given to the tools as they are. `make check-peers` has files
# that llama.cpp made.

load helpers

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    prose 2000 >text
    tok text | shard -q
    local arch small=(-q --layers 2 --width 32 --heads 4 --ffn 64 --context 32 --batch 2 --steps 20)
    for arch in gpt2 llama; do
        train "${small[@]}" --threads 1 --lr 0.01 -o "$arch-run" --arch $arch shards
        ckpt-convert "$arch-run/final.safetensors" $arch.st
        ckpt-convert --to hf $arch.st $arch.hf
        ckpt-convert $arch.st $arch.gguf
    done
}

setup() {
    cd "$BATS_TEST_TMPDIR" && cp -r "$BATS_FILE_TMPDIR"/{*.st,*.hf,*.gguf,text,shards} .
}

loss_of() {
    ckpt-eval --threads 1 --precision fp32 "$1" text | awk '$1 == "loss" { print $2 }'
}

# edit NAME SKIP BYTES: copies llama.gguf to ./edited, with BYTES so far after the start of NAME.
edit() {
    local start
    start=$(grep -aboF -m1 "$1" llama.gguf | sed -n '1s/:.*//p')
    cp llama.gguf edited
    printf '%b' "$3" | dd of=edited bs=1 seek=$((start + $2)) conv=notrunc status=none
}

# refused NAME BYTES PATTERN: BYTES directly follow NAME.
refused() {
    edit "$1" ${#1} "$2"
    fails 1 "edited: .*$3" sample edited -p a
}

@test "sample, chat and ckpt-eval give a folder's and a GGUF file's results as a checkpoint's" {
    local model greedy=(--threads 1 --precision fp32 --temperature 0 -n 8)
    for model in {gpt2,llama}.{hf,gguf}; do
        near "$(loss_of "$model")" "$(loss_of "${model%.*}.st")" 1e-4
        cmp <(sample "${greedy[@]}" "$model" -p the) <(sample "${greedy[@]}" "${model%.*}.st" -p the)
    done
    echo a | chat -q "${greedy[@]}" llama.st >expected
    echo a | chat -q "${greedy[@]}" llama.gguf | cmp - expected
}

@test "train --init takes them, and a resumed run knows which it began from" {
    local model recipe=(-q --steps 2 --batch 2 --precision fp32 --threads 1)
    for model in gpt2.{st,hf} llama.{st,gguf}; do
        train "${recipe[@]}" -o "$model-run" --init "$model" shards
        near "$(loss_of "$model-run/final.safetensors")" \
            "$(loss_of "${model%.*}.st-run/final.safetensors")" 1e-4
    done
    train -q --resume -o gpt2.hf-run --init gpt2.hf --steps 3
    ckpt-convert --to hf gpt2.st-run/final.safetensors gpt2.hf
    fails 2 'did not begin from --init' train --resume -o gpt2.hf-run --init gpt2.hf --steps 4
}

@test "q4_0 keeps the head in q8_0, and goes between formats unchanged" {
    ckpt-convert --dtype q4_0 llama.st small.gguf
    ckpt-convert --info small.gguf >described
    grep -qx $'format\tGGUF file' described
    grep -qx $'dtype\tq4_0' described
    grep -qE $'^tensor\t(head|tokens).weight\tq8_0' described
    near "$(loss_of small.gguf)" "$(loss_of llama.st)" 0.03
    ckpt-convert small.gguf small.st
    ckpt-convert --dtype f32 small.gguf wide
    ckpt-convert --dtype f32 small.st again
    cmp wide again
    near "$(loss_of small.st)" "$(loss_of wide)" 1e-4
}

@test "the widened types have llama.cpp's numbers, and run with q8_0's rounding of them" {
    local recorded=$BATS_TEST_DIRNAME/../recorded/widened-types
    within() {
        printf 'To be, or not to be' | ckpt-eval --precision fp32 --per-token "$2" |
            paste - "$recorded-scores" |
            awk -F'\t' -v most="$1" '($3 - $7) ^ 2 > most ^ 2 { n++ } END { exit n || NR != 18 }'
    }
    ckpt-convert --dtype f32 "$recorded.gguf" wide
    within 1e-4 wide
    within 0.05 "$recorded.gguf"
    [[ $(ckpt-convert --info "$recorded.gguf" | grep -c $'mlp_out.weight\tq8_0') == 6 ]]
}

@test "a model without a tokenizer says how to give it one" {
    rm llama.hf/tokenizer*
    fails 1 "llama.hf: this Hugging Face folder has no tokenizer; .*ckpt-convert -v" \
        sample llama.hf -p a
}

# misnamed PATH PATTERN: as a model and as a vocabulary.
misnamed() {
    fails 1 "$2" sample "$1" -p a
    fails 1 "$2" tok -v "$1" text
}

@test "a path that is not quite a model's says what to name" {
    misnamed Qwen/Qwen3-0.6B 'give "..ckpt-fetch Qwen/Qwen3-0.6B."'
    misnamed shards/model 'No such file or directory$'
    misnamed rum/best.safetensors 'No such file or directory$'
    misnamed llama.hf/model.safetensors 'model.safetensors: .*name its folder'
    misnamed "$BATS_FILE_TMPDIR/llama-run" "a run's folder"
    misnamed . 'name one of its GGUF files'
    mkdir -p models--org--name/snapshots/0a1b
    misnamed models--org--name 'the folder in its snapshots/'
    echo '<!doctype html>' >page.gguf
    fails 1 'it is a web page' sample page.gguf -p a
}

@test "a folder that lacks a part says why" {
    mv llama.hf/tokenizer.{json,model}
    misnamed llama.hf 'tokenizer.model is not read'
    mv gpt2.hf/model.safetensors{,.partial}
    fails 1 'is unfinished' sample gpt2.hf -p a
    mv gpt2.hf/model{.safetensors.partial,-00001-of-00001.safetensors}
    fails 1 'need the model.safetensors.index.json' sample gpt2.hf -p a
    rm gpt2.hf/model*
    fails 1 'has no model.safetensors$' sample gpt2.hf -p a
}

@test "weights are found through their index, and a missing shard is named" {
    local expected index=llama.hf/model.safetensors.index.json
    expected=$(loss_of llama.hf)
    mv llama.hf/{model,one}.safetensors
    echo '{"weight_map": {"a": "one.safetensors", "b": "one.safetensors"}}' >$index
    [[ $(loss_of llama.hf) == "$expected" ]]
    sed -i 's/one/two/2' $index
    fails 1 'llama.hf/two.safetensors: No such file' sample llama.hf -p a
    cp llama.hf/{one,two}.safetensors
    fails 1 'two.safetensors: .* is there twice' sample llama.hf -p a
}

@test "a part of a split GGUF file says how to join them" {
    local none='\0\0\0\0\0\0\0'
    printf %b 'GGUF\3\0\0\0\0' $none '\1' $none '\13' $none split.count '\2\0\0\0\3\0' >part.gguf
    fails 1 'one of 3 parts .* llama-gguf-split --merge' sample part.gguf -p a
}

@test "a folder of links is read, and no broken link is taken for an absent file" {
    mkdir snapshot
    ln -sr llama.hf/* snapshot
    ln -s nowhere snapshot/README.md
    [[ $(loss_of snapshot/) == "$(loss_of llama.hf)" ]]
    local name
    for name in tokenizer_config.json model.safetensors config.json; do
        rm llama.hf/$name
        fails 1 "$name: a symbolic link to ../llama.hf/$name: No such file" sample snapshot -p a
    done
}

@test "a GGUF file that is cut short says so" {
    local size
    for size in 6 30 500 9000 $(($(wc -c <llama.gguf) - 1)); do
        head -c "$size" llama.gguf >short
        fails 1 'short: truncated' sample short -p a
    done
}

@test "a GGUF file that would be computed wrongly is refused by name" {
    local count='\4\0\0\0' matrix='\2\0\0\0\40\0\0\0\0\0\0\0\40\0\0\0\0\0\0\0'
    refused general.architecture '\10\0\0\0\5\0\0\0\0\0\0\0mamba' \
        "architecture is 'mamba'; only gpt2, llama, qwen2"
    refused rope.dimension_count "$count\4" "dimension_count' is not implemented"
    refused block_count "$count\1" "'blk.1.* has no place"
    refused block_count "$count\3" "'blk.2.* is missing"
    refused block_count "$count\377\377\377\377" 'block_count: expected a whole number'
    refused feed_forward_length "$count\0\0\1" 'is \[64, 32\], but .* \[65536, 32\]'
    refused blk.0.attn_q.weight "$matrix\13" 'its type, Q3_K'
    refused blk.0.attn_q.weight "$matrix\14" 'not whole blocks of 256'
    edit llama.block_count 0 x
    fails 1 "'llama.block_count' is missing" sample edited -p a
    edit llama.attention.head_count_kv 6 final_logit_softcapping
    fails 1 "'llama.final_logit_softcapping' is not implemented" sample edited -p a
}
