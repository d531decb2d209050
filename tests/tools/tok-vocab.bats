#!/usr/bin/env bats
# tok: loading vocabularies, learning them, and very long words.

load helpers

# small_json [EXTRA]: a tokenizer.json in which EXTRA's members replace the others.
small_json() {
    echo '{"pre_tokenizer": {"type": "ByteLevel"}, "model": {"merges": ["a b", ["Ġ", "ab"]],' \
        '"vocab": {"a": 0, "b": 1, "Ġ": 2, "ab": 3, "Ġab": 4}}' "${1:+, $1}}" >small.json
}

repeated() {
    head -c "$2" /dev/zero | tr '\0' "$1"
}

@test "GPT-2's two files are read under both pairs of names, gzipped or saved on Windows" {
    mkdir hub openai
    echo '{"a": 0, "#": 1, "Ġ": 2, "##": 3, "Ġa": 4, "<|endoftext|>": 5}' >hub/vocab.json
    printf '\xef\xbb\xbf#version: 0.2\r\n# #\r\nĠ a\r\n\r\n' >hub/merges.txt
    gzip <hub/vocab.json >openai/encoder.json.gz
    printf '# #\nĠ a' | gzip >openai/vocab.bpe.gz
    for folder in hub openai; do
        [[ $(printf '##a   a<|endoftext|>' | tok -v "$folder" --special --ids) == '3 0 2 2 4 5' ]]
    done
    echo '{"tokenizer_class": "Qwen2Tokenizer"}' >hub/tokenizer_config.json
    fails 1 "class 'Qwen2Tokenizer' is not implemented" tok -v hub
}

@test "text that has no token is left out with a warning, or refused" {
    small_json
    printf 'ab ab\nacb' >text
    fails 0 'warning: bytes left out .*: 1;' tok -v small.json --split line --ids text >ids
    [[ $(<ids) == $'3 4\n3' ]]
    fails 1 "^tok: text:2: the vocabulary has no token for 'c'" \
        tok -v small.json --split line --unknown error --ids text
}

@test "what is not implemented is refused by name" {
    refused() {
        small_json "$2"
        fails 1 "^tok: small.json: .*$1.* not implemented" tok -v small.json
    }
    split_by() {
        echo '"pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "Split",' \
            "\"pattern\": {\"Regex\": \"$1\"}, \"behavior\": \"${2:-Isolated}\"}, {\"type\": \"ByteLevel\"}]}"
    }
    refused Precompiled '"normalizer": {"type": "Sequence", "normalizers": [{"type": "Precompiled"}]}'
    refused Replace '"normalizer": {"type": "Replace", "pattern": {"Regex": " +"}, "content": " "}'
    refused Unigram '"model": {"type": "Unigram"}'
    refused byte_fallback '"model": {"byte_fallback": true}'
    refused unk_token '"model": {"unk_token": "a", "vocab": {"a": 0}, "merges": []}'
    refused Metaspace '"pre_tokenizer": {"type": "Metaspace"}'
    refused ignore_merges '"pre_tokenizer": null, "model": {"ignore_merges": true, "merges": ["a b"]}'
    refused Strip '"pre_tokenizer": null, "decoder": {"type": "Strip", "content": " ", "start": 1}'
    refused add_prefix_space '"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": true}'
    refused RobertaProcessing '"post_processor": {"type": "RobertaProcessing"}'
    refused WordPiece '"decoder": {"type": "WordPiece"}'
    refused Removed "$(split_by a Removed)"
    refused 'p\{Han\}' "$(split_by '\\p{Han}')"
    refused '\\w' "$(split_by '\\w+')"
    refused 'empty text' "$(split_by 'a*')"
}

@test "a file that is not a sound tokenizer is named, with the cause" {
    refused() {
        printf '%b' "$2" >bad.json
        fails 1 "^tok: bad.json:.*$1" tok -v bad.json
    }
    refused 'Git LFS pointer' 'version https://git-lfs.github.com/spec/v1\n'
    refused 'is binary data' '\n\x0e\x08\x03\x12\0\0'
    refused '2: not valid JSON' '{"model":\n{'
    refused 'name its folder' '{"a": 0}'
    refused 'not a number from 0 to 1' '{"model": {"vocab": {"a": 0, "b": 4000000000}}}'
    refused 'both have id 0' '{"model": {"vocab": {"a": 0, "b": 0}}}'
    small_json '"model": {"vocab": {"a": 0}, "merges": ["a a"]}'
    fails 1 "merge 1: 'aa' is not in the vocabulary" tok -v small.json
    fails 1 'has no tokenizer.json' tok -v .
}

@test "an id of 70,000 passes through a stream" {
    small_json "\"added_tokens\": [$(seq 5 70000 | sed 's/.*/{"id": &, "content": "<&>"}/' | paste -sd,)]"
    [[ $(printf 'ab<70000>' | tok -v small.json --ids) == '3 70000' ]]
    [[ $(printf 'ab<70000>' | tok -v small.json | tok -d) == 'ab<70000>' ]]
}

@test "a checkpoint serves as a vocabulary" {
    prose 3000 >text
    tok --train 280 text >bpe.json
    tok -v bpe.json text >stream
    shard <stream | xargs train -q --layers 1 --width 16 --context 8 --batch 1 --steps 1
    tok -v run/best.safetensors text | cmp - stream
}

@test "-d refuses a -v that is not the stream's" {
    small_json
    echo a | tok | fails 1 'another tokenizer than small.json' tok -d -v small.json
}

@test "--chat adds the template's system prompt only where there is none" {
    mkdir model
    printf a | tok --train 259 >model/tokenizer.json
    printf '%s' "{% for message in messages %}{% if loop.first and messages[0]['role'] != 'system' %}" \
        "{{ '<|im_start|>system\nBe brief.<|im_end|>\n' }}{% endif %}" \
        "{{'<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>' + '\n'}}" \
        "{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}" \
        >model/chat_template.jinja
    printf '{"instruction": "a", "output": "b"%s}\n' '' ', "system": "Be kind."' >data
    [[ $(tok --chat -v model data | tok -d | grep ^Be) == $'Be brief.<|im_end|>\nBe kind.<|im_end|>' ]]

    echo '{{ messages }}' >model/chat_template.jinja
    fails 1 "chat template does not show which text is the assistant's" tok --chat -v model/tokenizer.json data
    small_json
    fails 1 '^tok: --chat: .*no special token to end a reply' tok --chat -v small.json data
}

@test "training stops when the pairs run out, and says the real size" {
    printf abab | fails 0 'has 261 tokens, not 1000' tok --train 1000 >bpe.json
    [[ $(printf 'ababab' | tok -v bpe.json --ids) == '260 259' ]]
    fails 1 'no text to learn' tok --train 1000 </dev/null
}

@test "training gives the same file on any threads, and reads every form of input" {
    seq 100000 | sed 's/$/ sheep/' >text
    tok --train 500 --threads 1 --split line text >expected
    tok --train 500 --threads 3 --split line text | cmp - expected
    head -n 500 text | tok --train 300 --split line >expected
    head -n 500 text | sed 's/.*/{"text": "&"}/' | tok --train 300 --jsonl text | cmp - expected
}

@test "--train chars numbers the characters in order" {
    printf 'bé\xff a\xf0\x9f\x98\x80b' | fails 0 'not UTF-8.*: 1$' tok --train chars >chars.json
    [[ $(printf ' abé\xf0\x9f\x98\x80<|endoftext|>' | tok -v chars.json --special --ids) == '0 1 2 3 4 5' ]]
    printf 'è' | fails 1 "'è' \(U\+00E8\)" tok -v chars.json --unknown error --ids
}

# Merging that took quadratic time would not end.
@test "4 MB of one character is one word, with the exact ids" {
    printf 'zzzzzzzz========        ' | tok --train 268 >bpe.json
    for character in z ' ' =; do
        repeated "$character" 4000001 >word
        eight=$(repeated "$character" 8 | tok -v bpe.json --ids)
        printf '%s\n' "500000 $eight" "1 $(printf %d "'$character")" >expected
        tok -v bpe.json --ids word >ids
        tr ' ' '\n' <ids | uniq -c | awk '{ print $1, $2 }' | cmp - expected
        tok -v bpe.json -d --ids ids | cmp - word
    done
}

@test "a word past the limit is cut with a warning, and still round-trips" {
    printf zz | tok --train 260 >bpe.json
    repeated y 9000000 >word
    fails 0 'warning: text went on for over 8 MiB.*\(1 in all\)' tok -v bpe.json word >stream
    tok -d stream | cmp - word
}

@test "one document of any size is encoded in bounded memory" {
    [[ -z $SANITIZE ]] || skip "the sanitizers reserve terabytes of address space"
    printf 'word word' | tok --train 263 >bpe.json
    limited() (ulimit -d 40000 && exec "$@")
    yes 'word word word word' | head -c 60000000 | limited tok --threads 1 -v bpe.json >/dev/null
}
