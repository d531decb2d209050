#!/usr/bin/env bats
# The installed library: its symbols, headers and manual, and programs built against it.

load ../tools/helpers

repository=$BATS_TEST_DIRNAME/../..
prefix=$BATS_FILE_TMPDIR/prefix
model=$BATS_FILE_TMPDIR/run/best.safetensors
export PKG_CONFIG_PATH=$prefix/lib/pkgconfig OMP_NUM_THREADS=1

# build COMPILER SOURCE ARGUMENT...: as a user would, into ./program.
build() {
    # shellcheck disable=SC2046
    "$@" ${SANITIZE:+-fsanitize=address,undefined} -Wall -Wextra -pedantic -Werror -o program \
        $(pkg-config --cflags --libs libtensor) -lm
}

setup_file() {
    # -o keeps make from building anything, and so from minding how the build was configured.
    env -u MAKEFLAGS -u SANITIZE make -s -C "$repository" -o all install NVCC= PREFIX="$prefix" \
        BUILD="$(realpath --relative-to "$repository" "$BUILD")"
    cd "$BATS_FILE_TMPDIR" || return
    prose 4000 | tok | shard -q |
        xargs train -q --layers 1 --width 16 --context 16 --batch 4 --steps 40 --lr 0.02
    build "${CC:-cc}" "$repository/examples/generate.c" -std=c99
    mv program generate
}

pinned_names() {
    sed 's/@.*//' "$BATS_TEST_DIRNAME/symbols" | sort
}

@test "the library exports the pinned symbols, and all else is private" {
    nm -D --defined-only "$prefix/lib/libtensor.so" | awk '$2 != "A" { print $3 }' |
        grep -v '^tn_.*@@TENSOR_PRIVATE$' | sort | diff - <(sort "$BATS_TEST_DIRNAME/symbols")
}

private_imports() {
    nm -D --undefined-only "$@" | sed -n 's/.* \(tn_.*\)@TENSOR_PRIVATE$/\1/p' | sort -u
}

@test "each private export is one that a tool imports" {
    nm -D --defined-only "$prefix/lib/libtensor.so" | sed -n 's/.* \(.*\)@@TENSOR_PRIVATE$/\1/p' |
        sort | diff - <(private_imports "$prefix"/bin/*)
}

@test "the tools that stand on the handles import little else, and only plumbing" {
    sed -n '/Plumbing/,/^$/s/^ *\(tn_.*\);/\1/p' "$repository/lib/libtensor.map" | sort >plumbing
    for tool in sample chat ckpt-eval tok train; do
        private_imports "$prefix/bin/$tool" >imports
        (($(wc -l <imports) > 0 && $(wc -l <imports) <= 30))
        comm -23 imports plumbing | diff /dev/null -
    done
}

@test "the headers declare those symbols and no others, and each has its prototype in its page" {
    sed -nE '/^typedef/d; s/^[a-z][a-z_ ]*[ *](tn_[a-z_]+)\(.*/\1/p' "$prefix"/include/tensor/*.h |
        sort | diff - <(pinned_names)
    for name in $(pinned_names); do
        grep -q "^\.Fn $name ." "$prefix/share/man/man3/$name.3"
    done
}

@test "the prototypes in the manual agree with the headers" {
    awk '/^\.Sh/ { synopsis = $2 == "SYNOPSIS" }
        !synopsis { next }
        /^\.In/ { print "#include <" $2 ">" }
        /^\.Ft/ { $1 = ""; print }
        /^\.Fn/ { name = $2; $1 = $2 = ""; gsub(/" "/, ","); gsub(/"/, ""); print name "(" $0 ");" }
        ' "$repository"/man/*.3 >manual.c
    [[ $(grep -c ';$' manual.c) == $(pinned_names | wc -l) ]]
    "${CC:-cc}" -Werror -fsyntax-only -I"$prefix/include" manual.c
}

@test "each header stands alone in C99 and in C++, and no internal name clashes with it" {
    for header in "$prefix"/include/tensor/*.h; do
        "${CC:-cc}" -std=c99 -pedantic-errors -fsyntax-only -I"$prefix/include" -x c "$header"
        "${CXX:-c++}" -std=c++11 -pedantic-errors -fsyntax-only -I"$prefix/include" -x c++ "$header"
    done
    cd "$repository/lib"
    printf '#include "%s"\n' include/tensor/*.h {base,backend,graph,model,generate,train}/*.h |
        "${CC:-cc}" -std=c11 -D_GNU_SOURCE -Werror -fsyntax-only -Iinclude -I. -x c -
}

@test "the programs in the manual print what it says" {
    for page in 'libtensor:2 4 6' 'tn_optim_create:y = 2.00 x + 1.00'; do
        sed -n '/^#include/,/^\.Ed/{ /^\.Ed/d; s/\\e/\\/g; p; }' "$repository/man/${page%:*}.3" >page.c
        build "${CC:-cc}" page.c -std=c99
        [[ $(./program) == "${page#*:}" ]]
    done
}

@test "the example that defines a network trains it" {
    build "${CC:-cc}" "$repository/examples/spirals.c" -std=c99
    ./program >log
    grep -q '^step   0: loss 1\.' log
    grep -qE '^9[4-6] of 96 new points right$' log
}

@test "the example that generates writes what sample does, for each prompt afresh" {
    prompts=('the king' '' 'a prompt that is longer than the context' 'the king')
    for prompt in "${prompts[@]}"; do
        sample "$model" -p "$prompt" -n 100 --seed 1
        echo ' [cut off]'
    done >expected
    "$BATS_FILE_TMPDIR/generate" "$model" "${prompts[@]}" | cmp - expected
    (($(wc -c <expected) > 200))
}

@test "the example that trains, scores and generates gives what the tools give" {
    (($(wc -l <"$repository/examples/pipeline.c") < 80))
    build "${CC:-cc}" "$repository/examples/pipeline.c" -std=c99
    prose 4000 | tok | shard -q -o shards
    ./program shards 'the king' 'a' >output
    train -q -o same --layers 2 --width 32 --context 32 --steps 100 shards
    cmp run/best.safetensors same/best.safetensors
    {
        echo "validation loss $(ckpt-eval -q same/best.safetensors shards | awk '$1 == "loss" { print $2 }')"
        printf 'the king\na\n' | sample -q --lines --echo -n 60 --seed 1 same/best.safetensors |
            while IFS= read -r line; do printf '%b\n' "$line"; done
    } | diff - output
}

@test "the Python example tokenizes as tok does, and its best logit is sample's greedy token" {
    command -v python3 >/dev/null || skip "there is no python3"
    [[ ! $SANITIZE ]] || skip "Python cannot load a sanitized library"
    LD_LIBRARY_PATH=$prefix/lib python3 "$repository/examples/logits.py" "$model" 'the kin' >output
    [[ $(sed -n 1p output) == "$(printf 'the kin' | tok -v "$model" --ids)" ]]
    [[ $(sed -n 2p output | cut -f1) == "$(sample "$model" -p 'the kin' -n 1 -t 0 --ids)" ]]
    (($(wc -l <output) == 6))
}

@test "it translates with an encoder-decoder, and refuses a source that does not fit" {
    yes $'one\ntwo' | head -40 >source.txt
    yes $'eins\nzwei' | head -40 >target.txt
    tok --pairs source.txt target.txt | shard -q |
        xargs train -q --arch encdec --layers 1 --width 32 --context 8 --dropout 0 --batch 4 \
            --label-smoothing 0 --schedule constant --warmup 10 --lr 0.01 --steps 150
    [[ $("$BATS_FILE_TMPDIR/generate" run/final.safetensors two '' one) == $'zwei\n\neins' ]]
    fails 1 'the source has 8 tokens, and the context holds 7' \
        "$BATS_FILE_TMPDIR/generate" run/final.safetensors 12345678
}

@test "by default it translates greedily, and tells of a translation that did not end" {
    tok --pairs <(yes a | head -40) <(yes $'abcde\nfghij\nklmno\npqrst\npqrst' | head -40) |
        shard -q | xargs train -q --arch encdec --layers 1 --width 16 --context 4 --dropout 0 \
        --batch 12 --schedule constant --warmup 5 --lr 0.01 --steps 60
    [[ $(sample -q run/final.safetensors -p a -t 0.8 --seed 1) != pqrs ]]
    [[ $("$BATS_FILE_TMPDIR/generate" run/final.safetensors a) == 'pqrs [cut off]' ]]
}

@test "a missing or damaged checkpoint is an error that names it" {
    fails 1 '^generate: tn_lm_load: none: No such file' "$BATS_FILE_TMPDIR/generate" none text
    cp "$model" damaged
    damage damaged -100
    fails 1 'damaged: .*checksum' "$BATS_FILE_TMPDIR/generate" damaged text
}

@test "a C++ program uses every header, stops the model, and is told of bad options" {
    build "${CXX:-c++}" "$BATS_TEST_DIRNAME/user.cpp"
    ./program "$model" | diff - <(printf '%s\n' ok ok ok \
        'tn_lm_load: the context must be from 0 to 16, not 1000' ok ok '3 pieces, stopped' \
        'tn_lm_generate: top_p must be from 0 to 1, not 2')
}
