# Running the recipes on made-up data.

load "${BASH_SOURCE[0]%/*}/samples"

export TINY='-q --layers 1 --width 16 --heads 2 --ffn 16 --context 16 --batch 4 --accumulate 1 --warmup 0'

setup_file() {
    mkdir "$BATS_FILE_TMPDIR/data"
    cd "$BATS_FILE_TMPDIR/data" || return
    mkdir tinyshakespeare tinystories multi30k eval wikitext-2-raw chat gpt2
    prose 4000 | gzip | tee tinyshakespeare/input.txt.gz >wikitext-2-raw/wiki.test.raw.gz
    prose 4000 | sed 'a <|endoftext|>' | gzip >tinystories/tinystories.txt.gz
    sentences 900 | gzip >multi30k/train.en.gz
    sentences 900 | translate | gzip >multi30k/train.de.gz
    for part in val test_2016_flickr; do
        sentences 200 | tee multi30k/$part.en | translate >multi30k/$part.de
    done
    sentences 200 | grep ' [a-z]' | as_json '{"text":"%s land"}' | gzip >eval/lambada_test.jsonl.gz
    sentences 200 | sed 'a 2\nthe\nking\nand\nqueen' | gzip >eval/hellaswag_val_full.txt.gz
    conversations >chat/instruction-data.json
    sentences 600 | as_json '{"prompt":"%s","chosen":"so","rejected":"no"}' |
        gzip >chat/instruction-data-with-preference.json.gz
    mkdir banking77 openai-community
    { echo text,category && sentences 3000 | awk '{ print $0 "," (/king/ ? "royal" : "common") }'; } |
        gzip | tee banking77/train.csv.gz >banking77/test.csv.gz
    tiny_gpt2 openai-community/gpt2
    # The recipes ask for GPT-2's two files, but tok reads a tokenizer.json first.
    cp openai-community/gpt2/tokenizer.json gpt2
    touch gpt2/{encoder.json,vocab.bpe}.gz
}

# recipe NAME ARGUMENT...
recipe() {
    env -u MAKEFLAGS make --no-print-directory -C "$REPOSITORY/examples/$1" BIN="$BUILD/bin" \
        OUT="$PWD/out" DATA="$BATS_FILE_TMPDIR/data" DOWNLOADS="$PWD/downloads" \
        MIRROR="file://$PWD/mirror" "${@:2}"
}

# made NAME ARGUMENT...: it succeeds, and leaves nothing to do.
made() {
    recipe "$@"
    recipe "$@" --question
}

# redone NAME ARGUMENT...: makes it, and prints the tools that this ran.
redone() {
    recipe "$@" | sed -nE 's/^(tok|train|train-plot|sample|ckpt-eval|ckpt-convert) .*/\1/p' | xargs
}
