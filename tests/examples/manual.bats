#!/usr/bin/env bats
# The examples in the README and the manual, run as they are written. Only their size and place are
# changed: train adds flags of its own, mpirun starts two processes here, and nothing is downloaded.
# Those that begin with make are left to check-bare, check-install and check-gpu.

load samples
load ../ranks/open_mpi

setup_file() {
    mkdir -p "$BATS_FILE_TMPDIR"/{bin,files}
    cd "$BATS_FILE_TMPDIR" || return
    printf '%s\n' 'steps = 3' 'device = cpu' >short
    cat >bin/train <<END
#!/bin/sh
case " \$* " in
*' --resume '*) exec '$BUILD/bin/train' "\$@" -c '$PWD/short' ;;
*' --init '*) exec '$BUILD/bin/train' "\$@" -c '$PWD/short' \$FORCE ;;
*) exec '$BUILD/bin/train' "\$@" -c '$PWD/short' \$FORCE --layers 1 --width 32 --heads 2 --batch 2 ;;
esac
END
    cat >bin/mpirun <<END
#!/bin/sh
until [ "\$1" = train ]; do shift; done
exec '$(command -v mpirun)' -n 2 "\$@"
END
    ln -s "$(command -v cat)" bin/less
    printf '%s\n' '#!/bin/sh' "echo '$PWD/files/SmolLM2-135M-Instruct'" >bin/ckpt-fetch
    chmod +x bin/{train,mpirun,ckpt-fetch}

    cd files || return
    prose 6000 >input.txt
    sentences 900 | tee train.en | translate >train.de
    sentences 100 | tee test.en lines.txt questions | translate >test.de
    conversations | tee chats.jsonl >data.json
    sentences 300 | as_json '{"prompt":"%s","chosen":"so","rejected":"no"}' >preferences.jsonl
    sentences 3000 | as_json '{"text":"%s"}' >web.jsonl
    { echo text,label && sentences 300 | sed 's/$/,royal/; n; s/$/,common/'; } >train.csv
    head -n 5 train.csv | tee test.csv reviews.csv >labels.csv
    tiny_gpt2 gpt2
    tok --chat -v gpt2 chats.jsonl | train -q -o ../instruct --init gpt2 --steps 1 -
    ckpt-convert -q --to hf ../instruct/final.safetensors SmolLM2-135M-Instruct
}

# What the reference pages take for granted, and the tutorial makes for itself.
add_earlier_results() {
    local name
    gzip <input.txt | tee other.txt.gz >stories.txt.gz
    mkdir corpus web fineweb10B
    tee corpus/a.jsonl <web.jsonl | gzip >web/a.jsonl.gz
    questions | tee arc.jsonl >hellaswag_val.jsonl
    sed -i 1s/label/category/ test.csv
    printf '%s\n' royal common >labels
    head -n 5 web.jsonl | tee reviews.jsonl mail.jsonl >docs.jsonl
    echo '{"type": "object", "properties": {"count": {"type": "integer"}}}' >order.json
    sentences 60 | as_json '{"title":"The king","body":"%s"}' >posts.jsonl
    ckpt-convert -q gpt2 gpt2.safetensors | xargs -I{} cp {} smol.safetensors
    for name in shards books news; do tok input.txt | shard -q -o $name; done
    cp -r corpus library
    tok -v gpt2 input.txt | shard -q -o pieces | xargs shard -q --to llmc -o fineweb10B
    train -q --layers 1 --width 32 --context 64 --steps 12 --save-every 6 --keep 2 shards
    tok --chat chats.jsonl | shard -q -o chats
    train -q -o tuned --init run/best.safetensors --steps 1 chats
    cp gpt2/tokenizer.json .
    cp tuned/best.safetensors model.safetensors
    ckpt-convert -q model.safetensors model.gguf
    ckpt-convert -q --to hf model.safetensors model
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

# A tool's page also opens with an example.
examples_of() {
    local page
    for page; do
        [[ $page != *.1 ]] || sed -n '/^\.Sh DESCRIPTION/,/^\.\(S[sh]\|Bl\) /p' "$page"
        sed -n '/^\.Sh EXAMPLES/,/^\.Sh /p' "$page"
    done | from_manual
}

from_markdown() {
    mkdir examples
    awk '/^```$/ { inside = 0 }
        inside { print >file }
        /^```sh$/ { file = sprintf("examples/%02d", ++count); inside = 1 }'
}

# run_example FILE. Its first line tells a Makefile or Python from the shell.
run_example() {
    cat "$1"
    if grep -q '^make ' <(head -1 "$1"); then
        return
    elif grep -q '^import ' <(head -1 "$1"); then
        /usr/bin/python3 "$1"
    elif grep -qE '^[^ ]+: ' <(head -1 "$1"); then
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
    [[ -s both.png && -s tuned.gguf && -s labelled.jsonl && -f translator/final.safetensors ]]
}

@test "the README's examples run, in order" {
    from_markdown <"$REPOSITORY/README.md"
    cp -r "$BATS_FILE_TMPDIR"/files/* .
    for example in examples/*; do run_example "$example"; done
    [[ -s tuned.gguf ]]
}

@test "the examples of the tools, the formats and the guides run" {
    examples_of "$REPOSITORY"/man/*.[157]
    (($(find examples -type f | wc -l) > 40))
    run_apart
}

# A fragment becomes the body of main, where lm is open. What comes before a "..." stands above it.
as_program() {
    if grep -q '^int main' "$1"; then
        cat "$1"
        return
    fi
    printf '#include <%s.h>\n' stdio stdlib tensor/{engine,lm,records,scorer}
    if grep -qxF ... "$1"; then sed '/^\.\.\.$/,$d' "$1"; fi
    printf '%s\n' 'int main(void) {' 'tn_lm *lm;' \
        'if (tn_lm_create(&lm) || tn_lm_open(lm, "model.safetensors")) { return 1; }' '{'
    if grep -qxF ... "$1"; then sed '1,/^\.\.\.$/d' "$1"; else cat "$1"; fi
    echo '} return 0; }'
}

@test "the library's examples compile, run and print a result" {
    examples_of "$REPOSITORY"/man/*.3
    (($(find examples -type f | wc -l) > 7))
    cp -r "$BATS_FILE_TMPDIR"/files/* .
    add_earlier_results
    mv run earlier
    for example in examples/*; do
        as_program "$example" | tee program.c
        "${CC:-cc}" -std=c99 -Wall -Werror -Wno-unused-result -I"$REPOSITORY/lib/include" program.c \
            -L"$BUILD/lib" -Wl,-rpath,"$BUILD/lib" -ltensor -o program
        rm -rf run
        grep -q tn_trainer "$example" || cp -r earlier run
        ./program <docs.jsonl >printed
        grep -q . printed
        run -1 grep -E '\(null\)|^-?nan' printed
    done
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
        grep -rqw "$name" lib cuda
    done < <(grep -E '^\.(Fn|Vt|Va|Dv) (tn_|TN_|[a-z]+_)' man/lmpipe-internals.7)
}
