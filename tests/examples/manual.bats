#!/usr/bin/env bats
# The commands in the README and the manual, run as they are written. Only their size is changed, by
# a train that adds flags of its own, and nothing is downloaded.

load samples

setup_file() {
    mkdir -p "$BATS_FILE_TMPDIR"/{bin,files}
    cd "$BATS_FILE_TMPDIR" || return
    echo 'steps = 3' >short
    cat >bin/train <<END
#!/bin/sh
case " \$* " in
*' --resume '*) exec '$BUILD/bin/train' "\$@" -c '$PWD/short' ;;
*' --init '*) exec '$BUILD/bin/train' "\$@" -c '$PWD/short' \$FORCE ;;
*) exec '$BUILD/bin/train' "\$@" -c '$PWD/short' \$FORCE --layers 1 --width 32 --heads 2 --batch 2 ;;
esac
END
    ln -s "$(command -v cat)" bin/less
    printf '%s\n' '#!/bin/sh' "echo '$PWD/files/gpt2'" >bin/ckpt-fetch
    chmod +x bin/{train,ckpt-fetch}

    cd files || return
    prose 6000 >input.txt
    sentences 900 | tee train.en | translate >train.de
    sentences 100 | tee test.en lines.txt questions | translate >test.de
    conversations | tee chats.jsonl >data.json
    sentences 300 | as_json '{"prompt":"%s","chosen":"so","rejected":"no"}' >preferences.jsonl
    tiny_gpt2 gpt2
}

# What the reference pages take for granted, and the tutorial makes for itself.
add_earlier_results() {
    local name
    gzip <input.txt | tee other.txt.gz >stories.txt.gz
    mkdir corpus web fineweb10B
    sentences 3000 | as_json '{"text":"%s"}' | tee corpus/a.jsonl | gzip >web/a.jsonl.gz
    questions | tee arc.jsonl >hellaswag_val.jsonl
    printf '%s\n' text,label 'the king spoke,royal' >labels.csv
    sed 1s/label/category/ labels.csv >test.csv
    printf '%s\n' royal common >labels
    head -n 5 corpus/a.jsonl >docs.jsonl
    sentences 60 | as_json '{"title":"The king","body":"%s"}' >posts.jsonl
    cp -r gpt2 SmolLM2-135M-Instruct
    ckpt-convert -q gpt2 gpt2.safetensors | xargs -I{} cp {} smol.safetensors
    for name in shards books news; do tok input.txt | shard -q -o $name; done
    cp -r corpus library
    cp corpus/a.jsonl web.jsonl
    tok -v gpt2 input.txt | shard -q -o pieces | xargs shard -q --to llmc -o fineweb10B
    train -q --layers 1 --width 32 --context 64 --steps 12 --save-every 6 --keep 2 shards
    tok --chat chats.jsonl | train -q -o tuned --init run/best.safetensors --steps 1 -
    cp tuned/best.safetensors model.safetensors
    ckpt-convert -q model.safetensors model.gguf
    tok --pairs train.en train.de | train -q -o translator --layers 1 --width 16 --steps 3 -
}

# Writes each example on standard input to a numbered file in ./examples.
from_manual() {
    mkdir examples
    sed -E "s/\\\\\(aq/'/g; s/\\\\&//g; s/\\\\e/\\\\/g; s/^(\.Dl )?\\$ /\1/" | awk '
        /^\.Ed/ { inside = 0 }
        inside { print >file }
        /^\.(Bd -literal|Dl )/ { file = sprintf("examples/%02d", ++count); inside = $1 == ".Bd" }
        /^\.Dl / { print substr($0, 5) >file }'
}

from_markdown() {
    mkdir examples
    awk '/^```$/ { inside = 0 }
        inside { print >file }
        /^```sh$/ { file = sprintf("examples/%02d", ++count); inside = 1 }'
}

# run_example FILE. One that begins with a rule is a Makefile.
run_example() {
    cat "$1"
    if grep -qE '^[^ ]+: ' <(head -1 "$1"); then
        PATH=$BATS_FILE_TMPDIR/bin:$PATH env -u MAKEFLAGS make -B -f "$1"
    else
        # Any failure ends it, but for SIGPIPE.
        PATH=$BATS_FILE_TMPDIR/bin:$PATH bash -E -o pipefail -c "
            trap '[[ \${PIPESTATUS[*]} =~ ^((0|141) ?)+\$ ]] || exit 1' ERR
            $(<"$1")
            exit 0" </dev/null
    fi
}

# Each has a folder of its own.
run_apart() {
    local example
    cp -r "$BATS_FILE_TMPDIR/files" start
    (cd start && add_earlier_results)
    for example in "$PWD"/examples/*; do
        rm -rf work
        cp -r start work
        (cd work && FORCE=--force run_example "$example")
    done
}

@test "the tutorial runs from start to end" {
    from_manual <"$REPOSITORY/man/lmpipe.7"
    cp -r "$BATS_FILE_TMPDIR"/files/* .
    for example in examples/*; do run_example "$example"; done
    [[ -s both.png && -s tuned.gguf && -f translator/final.safetensors ]]
}

@test "the README's examples run" {
    from_markdown <"$REPOSITORY/README.md"
    grep -l '^make ' examples/* | xargs rm # check-bare and check-install run those
    run_apart
}

@test "the examples of the tools and the formats run" {
    for page in "$REPOSITORY"/man/*.[15]; do sed -n '/^\.Sh EXAMPLES/,/^\.Sh /p' "$page"; done |
        from_manual
    grep -lE '^(from |path = )' examples/* | xargs rm # Python
    (($(find examples -type f | wc -l) > 30))
    run_apart
}

@test "an example that fails anywhere in a pipeline is noticed" {
    printf '%s\n' 'tok absent | cat' true >example
    run ! run_example example
}

@test "the files and functions that the guide to the code names exist" {
    cd "$REPOSITORY"
    while read -r path; do
        [[ -e $path || -e lib/$path || $path == build/* || $path == @(*.safetensors|tokenizer.json) ]] ||
            { echo "no $path" && false; }
    done < <(grep -hE '^\.(It |Pq )?Pa ' man/lmpipe-{internals,testing}.7 | grep -oE '[^ ]*[/.][^ ]+' |
        grep -vxE '\.(It|Pq|Pa)')
    while read -r _ name _; do
        grep -rqw "$name" lib
    done < <(grep -E '^\.(Fn|Vt|Va|Dv) (tn_|TN_|[a-z]+_)' man/lmpipe-internals.7)
}
