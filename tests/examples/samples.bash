# Small made-up files that stand in for the examples' corpora and models.

load "${BASH_SOURCE[0]%/*}/../tools/helpers"

REPOSITORY=$(realpath "${BASH_SOURCE[0]%/*}/../..")
export REPOSITORY
export OMP_NUM_THREADS=1

sentences() {
    prose "$1" | fold -sw 30 | grep .
}

translate() {
    tr aeo eoa
}

# as_json FORMAT: each line of standard input, in that printf format.
as_json() {
    awk -v format="$1\n" '{ printf format, $0 }'
}

conversations() {
    sentences 600 |
        as_json '{"messages":[{"role":"user","content":"%s"},{"role":"assistant","content":"so"}]}'
}

questions() {
    sentences 200 | as_json '{"context":"%s","choices":["the king","a queen"],"label":0}'
}

# tiny_gpt2 FOLDER: a Hugging Face folder.
tiny_gpt2() {
    local work=$BATS_FILE_TMPDIR/tiny_gpt2
    mkdir -p "$work"
    prose 4000 | tok -q --train 280 >"$work/tokenizer.json"
    prose 4000 | tok -v "$work/tokenizer.json" |
        train -q -o "$work/run" --arch gpt2 --layers 1 --width 32 --context 128 --steps 5 - |
        xargs -I{} ckpt-convert -q --to hf {} "$1"
}
