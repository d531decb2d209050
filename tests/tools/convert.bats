#!/usr/bin/env bats
# ckpt-convert on its own. That other programs agree with it is checked by `make check-peers`.

load helpers

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    prose 4000 >text
    tok text | shard -q
    local small=(-q --layers 2 --width 32 --heads 4 --context 16 --batch 4 --steps 20 --lr 0.01)
    train "${small[@]}" -o gpt2 --arch gpt2 shards
    train "${small[@]}" -o other --arch gpt2 --seed 2 shards
    train "${small[@]}" -o llama --arch llama --kv-heads 2 --ffn 48 shards
    train "${small[@]}" -o quadtrix --arch quadtrix shards
    for name in gpt2 other llama quadtrix; do
        ckpt-convert "$name/final.safetensors" "$name.st"
    done
}

setup() {
    cd "$BATS_TEST_TMPDIR" && cp "$BATS_FILE_TMPDIR"/{*.st,text} .
}

loss_of() {
    ckpt-eval "$1" text | awk '$1 == "loss" { print $2 }'
}

# The first weight in a safetensors file.
first_weight() {
    od -An -tf4 -N4 -j $((8 + $(od -An -tu8 -N8 "$1"))) "$1" | tr -d ' '
}

# edit_config FOLDER SED-SCRIPT: leaves the edited copy in ./edited
edit_config() {
    rm -rf edited
    cp -r "$1" edited
    sed -i "$2" edited/config.json
    run -1 cmp -s "$1/config.json" edited/config.json
}

@test "it prints the output's path, and a copy computes the same" {
    [[ $(ckpt-convert gpt2.st copy) == copy ]]
    near "$(loss_of copy)" "$(loss_of "$BATS_FILE_TMPDIR/gpt2/last.safetensors")" 0
}

@test "Hugging Face folders and llm.c files come back byte for byte" {
    for name in gpt2 llama; do
        ckpt-convert --to hf $name.st $name
        ckpt-convert $name back
        cmp $name.st back
    done
    ckpt-convert --to llmc gpt2.st model.bin
    [[ $(od -An -td4 -w32 -N32 model.bin | xargs) == '20240326 3 16 259 2 4 32 384' ]]
    fails 1 'llm.c model has no tokenizer; name one with --vocab' ckpt-convert model.bin back
    ckpt-convert -v gpt2.st model.bin back
    cmp gpt2.st back
}

@test "narrower types make smaller files with nearly the same loss, and are kept by default" {
    for dtype in f16 bf16 q8_0; do
        ckpt-convert --dtype $dtype llama.st $dtype
        (($(wc -c <$dtype) < $(wc -c <llama.st) * 6 / 10))
        near "$(loss_of $dtype)" "$(loss_of llama.st)" 0.01
        ckpt-convert $dtype again
        cmp $dtype again
    done
    ckpt-convert --dtype Q8_0 llama.st capitals
    cmp q8_0 capitals
    ckpt-convert --info q8_0 >described
    grep -qx $'tensor\tblocks.1.qkv.weight\tq8_0\t64x32' described
    grep -qx $'tensor\tblocks.1.mlp_out.weight\tf16\t32x48' described
    grep -qx $'tensor\tnorm.weight\tf32\t32' described
}

@test "--info counts the parameters" {
    local block=$((12 * 32 * 32 + 13 * 32))
    ckpt-convert --info gpt2.st | grep -x $'parameters\t'$(((259 + 16 + 2) * 32 + 2 * block))
}

@test "--average takes the mean, of models that match" {
    ckpt-convert --average -o mean gpt2.st other.st other.st
    near "$(first_weight mean)" \
        "$(awk "BEGIN { print ($(first_weight gpt2.st) + 2 * $(first_weight other.st)) / 3 }")" 1e-6
    ckpt-convert --average -o same gpt2.st gpt2.st gpt2.st
    cmp same gpt2.st
    fails 1 "llama.st: its arch is llama, but the first model's is gpt2" \
        ckpt-convert --average -o mean gpt2.st llama.st
    fails 2 'needs -o' ckpt-convert --average gpt2.st other.st
}

@test "a model trained on conversations keeps its template and stop token" {
    echo '{"instruction": "a", "output": "b"}' | tok --chat | shard -q --val 0 -o chats
    train -q --layers 1 --width 32 --context 32 --batch 1 --steps 1 chats
    ckpt-convert --to hf run/best.safetensors folder
    grep -q '"eos_token": "<|im_end|>"' folder/tokenizer_config.json
    ckpt-convert folder model.gguf
    grep -qa 'tokenizer.chat_template' model.gguf
    ckpt-convert gpt2.st base.gguf
    run -1 grep -qa chat_template base.gguf
}

@test "a token that begins every text comes along, and eval puts it before a text" {
    ckpt-convert --to hf llama.st folder
    local single='[{"SpecialToken": {"id": "<|im_start|>"}}, {"Sequence": {"id": "A"}}]'
    sed -i "/post_processor/s/null/{\"type\": \"TemplateProcessing\", \"single\": $single}/" \
        folder/tokenizer.json
    ckpt-convert folder begins
    ckpt-convert --to hf begins again
    ckpt-convert again back
    cmp begins back
    printf '<|im_start|>the king' | tok --special | ckpt-eval llama.st --per-token >expected
    [[ $(cut -f 4 expected | tr -d '\n') == 'the king' ]]
    printf 'the king' | ckpt-eval begins --per-token | cmp - expected
    printf 'the king' | ckpt-eval begins --per-token --limit 3 | cut -f 4 | tr -d '\n' | grep -x the
    printf 'the king' | tok | ckpt-eval begins --per-token | cmp - expected
    fails 1 'has no token to predict' ckpt-eval begins /dev/null
}

@test "train --init starts from an imported model of any type, with rows to spare" {
    local model shards=$BATS_FILE_TMPDIR/shards
    ckpt-convert --to hf --dtype bf16 gpt2.st folder
    edit_config folder 's/gelu_new/gelu/'
    ckpt-convert --dtype q8_0 llama.st small
    # The llm.c file's 125 rows of padding become part of the vocabulary.
    ckpt-convert --to llmc gpt2.st model.bin
    printf '\200\1' | dd of=model.bin bs=1 seek=12 conv=notrunc status=none
    ckpt-convert -v gpt2.st model.bin padded
    for model in edited small padded; do
        train -q --force --init $model --steps 10 --batch 4 --precision fp32 --threads 1 "$shards"
        ckpt-convert --dtype f32 $model wide
        near "$(sed -n 2p run/log.tsv | cut -f 8)" \
            "$(ckpt-eval --precision fp32 wide "$shards" | sed -n 's/^loss.//p')" 1e-5
        cmp <(ckpt-convert --info wide) <(ckpt-convert --info run/final.safetensors)
        awk "BEGIN { exit !($(loss_of run/final.safetensors) < $(loss_of wide)) }"
    done
}

@test "GPT-2's sizes may go by Llama's names" {
    ckpt-convert --to hf gpt2.st gpt2
    edit_config gpt2 's/n_head/num_attention_heads/; s/n_embd/hidden_size/
        s/n_layer/num_hidden_layers/; s/n_positions/max_position_embeddings/'
    ckpt-convert edited back
    cmp gpt2.st back
}

@test "a folder's weights are replaced only by weights that it can load" {
    ckpt-convert --to hf gpt2.st folder
    fails 1 'holds the weights of the Hugging Face folder' \
        ckpt-convert folder ./folder/model.safetensors
    fails 1 'holds the weights' ckpt-convert --average -o folder/model.safetensors gpt2.st folder
    ckpt-convert --to hf folder folder
    ckpt-convert folder back
    cmp gpt2.st back
}

@test "what a target cannot express is refused, and nothing is written" {
    fails 1 'transformers cannot express a bias in the head' ckpt-convert --to hf quadtrix.st out
    fails 1 'GGUF cannot express a bias in the head' ckpt-convert quadtrix.st out.gguf
    fails 1 'llm.c cannot express any architecture but gpt2' ckpt-convert --to llmc llama.st out
    fails 1 'any type but f32 and bf16' ckpt-convert --to llmc --dtype f16 gpt2.st out
    fails 1 'cannot express q8_0' ckpt-convert --to hf --dtype q8_0 gpt2.st out
    ckpt-convert --to llmc gpt2.st huge.bin
    printf '\0\0\0\113' | dd of=huge.bin bs=1 seek=1024 conv=notrunc status=none
    fails 1 'holds 8.38861e\+06, too large for f16' ckpt-convert -v gpt2.st --dtype f16 huge.bin out
    [[ -z $(find . -name 'out*') ]]
}

@test "a configuration that would be computed wrongly is refused by name" {
    ckpt-convert --to hf llama.st llama
    ckpt-convert --to hf gpt2.st gpt2
    refused() {
        edit_config "$1" "$2"
        fails 1 "$3" ckpt-convert edited out
    }
    refused llama '1a "rope_scaling": {"rope_type": "yarn"},' "rope scaling 'yarn'"
    refused llama '1a "rope_parameters": {"type": "linear"},' "rope scaling 'linear'"
    refused llama '1a "quantization_config": {},' quantization_config
    refused llama 's/"silu"/"gelu"/' hidden_act
    refused llama 's/"llama"/"phi3"/' "model type is 'phi3'"
    refused llama 's/"num_hidden_layers": 2/"num_hidden_layers": 1/' "'layers.1.* has no place"
    refused llama 's/"num_hidden_layers": 2/"num_hidden_layers": 3/' "layers.2.* is missing"
    refused llama 's/"hidden_size": 32/"hidden_size": 60000/' 'is \[259, 32\], but'
    refused gpt2 's/"n_head": 4/"n_head": 5/' 'config.json: a width of 32'
    refused gpt2 's/"n_head": 4/"n_head": -4/' 'n_head: expected a whole number'
    refused gpt2 's/gelu_new/mish/' "activation 'mish'"
    refused gpt2 '1a "scale_attn_by_inverse_layer_idx": true,' scale_attn_by_inverse
    refused gpt2 '2s/:/;/' 'config.json:2: not valid JSON'
    [[ ! -e out ]]
}

@test "config.json reads the same with CRLF and a byte-order mark" {
    ckpt-convert --to hf llama.st llama
    edit_config llama $'s/$/\r/; 1s/^/\xef\xbb\xbf/'
    ckpt-convert edited back
    cmp llama.st back
}

@test "a file that is not what it seems is named, and nothing is written" {
    head -c -1 gpt2.st >short
    fails 1 'short: truncated' ckpt-convert short out
    cp gpt2.st damaged
    damage damaged 9000
    fails 1 "damaged: .*'tokens.weight' fails its checksum" ckpt-convert damaged out
    ckpt-convert --to llmc gpt2.st model.bin
    truncate -s -1 model.bin
    fails 1 'truncated: this llm.c model' ckpt-convert model.bin out
    printf '\0\0\0\0\0\1\0\0{}' >boastful
    fails 1 'its header claims 1099511627776 bytes' ckpt-convert boastful out
    printf 'PK\3\4%020d' 0 >ckpt.pt
    fails 1 'pickles are never read; .*export.py' ckpt-convert ckpt.pt out
    fails 1 "a run's folder" ckpt-convert "$BATS_FILE_TMPDIR/gpt2" out
    ckpt-convert --to hf gpt2.st folder
    fails 1 'name its folder' ckpt-convert folder/model.safetensors out
    echo 'version https://git-lfs.github.com/spec/v1' >folder/model.safetensors
    fails 1 'Git LFS pointer' ckpt-convert folder out
    mv folder/model.safetensors folder/pytorch_model.bin
    fails 1 'pickles .* are never read' ckpt-convert folder out
    [[ ! -e out ]]
}

@test "a full disk leaves what was there" {
    ckpt-convert --to hf llama.st folder
    cp -r folder before
    fails 1 'cannot write' with_file_limit 20 ckpt-convert --to hf gpt2.st folder
    diff -r before folder
    fails 1 'cannot write' with_file_limit 20 ckpt-convert --to hf gpt2.st new
    fails 1 'cannot write' with_file_limit 20 ckpt-convert gpt2.st llama.st
    cmp llama.st "$BATS_FILE_TMPDIR/llama.st"
    [[ -z $(find . -name 'new*' -o -name '*.partial') ]]
}

@test "a signal leaves no unfinished output" {
    # An llm.c model of 268 million zeros, which take no room: context 16, 2^20 tokens, width 256.
    local tokens=$((1 << 20)) width=256
    printf '\xc6\xd7\x34\1\5\0\0\0\20\0\0\0\0\0\20\0\1\0\0\0\4\0\0\0\0\1\0\0\0\0\20\0' >zeros.bin
    truncate -s $((1024 + 2 * width * (tokens + 16 + 12 * width + 13 + 2))) zeros.bin
    ckpt-convert -v gpt2.st --to hf zeros.bin out 3>&- &
    until [[ -s out/model.safetensors.partial ]]; do kill -0 $!; sleep 0.01; done
    kill -TERM $!
    wait $! || status=$?
    [[ $status == 143 && ! -e out ]]
}

@test "a folder with other files, and a second tokenizer, are refused" {
    fails 2 'only --to hf writes a folder' ckpt-convert gpt2.st new/
    fails 1 "already holds" ckpt-convert --to hf gpt2.st .
    tok -q --train 262 text >tokenizer.json
    fails 1 'already has another tokenizer' ckpt-convert -v tokenizer.json gpt2.st out
}
