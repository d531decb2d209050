#!/usr/bin/env bats
# What every tool reads, as lmpipe-input(7) has it: compression, encodings, files that are not
# text, co-processes and terminals.

load helpers

model=$BATS_FILE_TMPDIR/run/final.safetensors
packers=(gzip zstd xz bzip2 'compress -f' 'zip -q')

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    prose 3000 | tok | shard -q
    train -q -o run --layers 1 --width 32 --context 32 --batch 4 --steps 1 --threads 1 shards
}

# reads_as FILE EXPECTED: tok finds that text in the file, and says nothing.
reads_as() {
    tok "$1" 2>said | tok -d | cmp - "$2"
    [[ ! -s said ]]
}

# named FILE PATTERN: tok warns once, and gives what --raw gives in silence.
named() {
    tok --ids "$1" >warned 2>said
    cat said
    [[ $(wc -l <said) == 1 && $(<said) =~ ^"tok: warning: $1: "$2 ]]
    tok --ids --raw "$1" 2>&1 | cmp - warned
}

# converse COUNT COMMAND...: sends part1, part2 and so on, each only once the one before has been
# answered by a line, and prints the answers. A tool that holds one back fails by the timeout.
converse() {
    local count=$1 i answer to from
    shift
    rm -f to from
    mkfifo to from
    "$@" <to >from 3>&- &
    exec {to}>to {from}<from
    for ((i = 1; i <= count; i++)); do
        cat "part$i" >&"$to"
        IFS= read -r -t 60 -u "$from" answer || break
        echo "$answer"
    done
    exec {to}>&-
    cat <&"$from" >/dev/null
    exec {from}<&-
    wait $!
    ((i > count))
}

on_terminal() {
    script -qec "$1" /dev/null </dev/null
}

@test "each kind of compression is undone, from a file or a pipe, whatever the name" {
    { prose 300000 && seq 100000; } >long
    : >empty
    for text in long empty; do
        for packer in "${packers[@]}" 'compress -f -b 12'; do
            $packer <$text >packed
            reads_as packed $text
            reads_as - $text < <(cat packed)
        done
    done
    for level in 0 9; do
        zip -q -$level $level.zip long
        reads_as $level.zip long
    done
    zip -q - long | cat >described.zip
    reads_as described.zip long
    tok long | zstd | tok -d | cmp - long
}

@test "compressed input may arrive a byte at a time" {
    prose 200 >text
    for packer in "${packers[@]}" 'iconv -f UTF-8 -t UTF-32'; do
        $packer <text >packed
        reads_as - text < <(dd if=packed bs=1 status=none)
    done
}

@test "compressed files may be joined" {
    printf 'one\ntwo\n' >text
    for packer in gzip zstd xz bzip2; do
        { printf 'one\nt' | $packer && printf '' | $packer && echo wo | $packer; } >packed
        reads_as packed text
    done
    { printf 'P*M\x18\2\0\0\0ab' && zstd <text; } >skippable
    reads_as skippable text
}

@test "after gzip data, zeros are ignored in silence and garbage with a warning" {
    echo a >text
    { gzip <text && head -c 1000 /dev/zero; } >padded
    reads_as padded text
    { gzip <text && echo garbage; } >soiled
    run -0 --separate-stderr tok --ids soiled
    # shellcheck disable=SC2154
    [[ $output == '97 10' && $stderr == *'warning: soiled: trailing garbage'* ]]
}

@test "compressed data that is cut short or damaged is an error" {
    prose 5000 >text
    for packer in gzip zstd xz bzip2 'zip -q'; do
        $packer <text >packed
        head -c 300 packed >short
        fails 1 "^tok: short: the ${packer% *} data is cut short" tok --ids short
        damage packed 300
        fails 1 "^tok: packed: damaged ${packer% *} data" tok --ids packed
    done
    printf '\x1f\x9d\x90\x61\xfe\x03' | fails 1 'damaged .Z data' tok --ids
    zip -q0 stored.zip text
    damage stored.zip 300
    fails 1 'damaged zip data: wrong checksum' tok --ids stored.zip
}

@test "a zstd window of 2 GiB is read, and a larger one is refused" {
    echo a >text
    zstd --long=31 <text >wide
    reads_as wide text
    printf '\x28\xb5\x2f\xfd\0\xb0\x09\0\0a' | fails 1 'past the limit of 2 GiB' tok --ids
}

@test "UTF-16 and UTF-32 with a byte-order mark are read, compressed or not" {
    { prose 200000 && echo 'é 中 😀'; } >text
    for encoding in UTF-{16,32}{LE,BE}; do
        { printf '\xef\xbb\xbf' && cat text; } | iconv -f UTF-8 -t "$encoding" >saved
        reads_as saved text
        reads_as - text < <(gzip -1 <saved)
        head -c -1 saved | fails 1 "the ${encoding%?E} data is cut short" tok --ids >/dev/null
    done
    { iconv -f UTF-8 -t UTF-16 text && printf '\xdc\xdc'; } >damaged
    fails 1 'damaged UTF-16 data: no character starts at byte' tok --ids damaged >/dev/null
}

@test "text that begins like a magic number is text" {
    for start in BZh9 'BZh91AY' PK PAR1,PAR2 GGUF 'P*M' '(' '{' '[1]' $'\e[1mbold\e[0m\a\b\b\b'; do
        echo "$start" >text
        reads_as text text
    done
}

@test "a file that is not text is named, with a remedy, and read as it is" {
    prose 100 | tee a >b
    zip -q two.zip a b
    named two.zip 'is a zip archive of several files.*unzip'
    fails 1 'stdin: is a zip archive of several files' tok --ids < <(cat two.zip)
    cp two.zip book.xlsx
    named book.xlsx 'is an Excel workbook.*CSV'
    cp two.zip letter.docx
    named letter.docx 'is a Word document'
    tar -cf both a b
    named both 'is a tar archive'
    tok a >stream
    named stream 'is a token stream.*tok -d'
    cp "$model" weights
    named weights 'is a safetensors checkpoint'
    iconv -f UTF-8 -t UTF-16LE a >unmarked
    named unmarked 'is binary data.*iconv'
    while read -r start pattern; do
        printf '%b' "$start" >file
        named file "$pattern"
    done <<'END'
PAR1\x15\x04 is a Parquet file.*duckdb
ARROW1\0\0 is an Arrow file
%PDF-1.7 is a PDF file.*pdftotext
\x89PNG\r\n\x1a\n is a PNG image
GGUF\x03\0\0\0 is a GGUF model
\x1f\x1e\0\0 is the output of pack.*gzip -d
\xff\xfe\x01\0\x02\0\x03\0\x04\0 is binary data or damaged UTF-16
version\x20https://git-lfs.github.com/spec/v1 is a Git LFS pointer
END
    gzip <both | tok --ids 2>&1 >/dev/null | grep 'is a tar archive'
    gzip <a | zstd | tok --ids 2>&1 >/dev/null | grep 'is compressed twice'
}

@test "one cause is warned of for five files at most" {
    mkdir folder
    for i in {1..9}; do
        echo %PDF-1.7 >"folder/$i"
    done
    tok --ids folder 2>said >ids
    [[ $(wc -l <said) == 5 && $(wc -l <ids) == 9 ]]
    tail -n 1 said | grep 'no more of these'
}

@test "every tool reads through the same layer" {
    packed() { iconv -f UTF-8 -t UTF-16 | zstd; }
    prose 20 >text
    for command in 'sample -t 0 -n 3' 'sample -t 0 -n 3 --lines' 'chat -t 0 -n 3' ckpt-eval \
        'ckpt-eval --lines'; do
        $command -q --threads 1 "$model" <text >expected
        packed <text | $command -q --threads 1 "$model" | cmp - expected
        echo %PDF-1.7 | $command -q --threads 1 "$model" 2>&1 >/dev/null | grep 'warning.*a PDF'
    done
    echo 'steps = 77' | packed >config
    train -c config --print-config "$BATS_FILE_TMPDIR/shards" >printed
    grep -E '^steps = 77' printed
    packed <"$BATS_FILE_TMPDIR/run/log.tsv" >log
    train-plot -o chart.svg log
    tok --train chars text | tee plain.json | packed >packed.json
    [[ $(tok -v packed.json --ids text) == "$(tok -v plain.json --ids text)" ]]
}

@test "where a syntax is expected, a file that is not text is refused by name" {
    printf 'PAR1\x15\x04' >file
    for command in 'tok --ids --jsonl text' 'tok -d --ids' 'tok --ids -v' train-plot \
        "train $BATS_FILE_TMPDIR/shards -c"; do
        # shellcheck disable=SC2086
        fails 1 'file: is a Parquet file; .*duckdb' $command file
    done
}

@test "records taken as plain text bring a warning that names the flag" {
    echo '{"text": "a"}' >docs
    named docs 'looks like JSON.*--jsonl FIELD or --chat'
    printf '[\n  {\n    "text": "a"}]' >list
    named list 'looks like JSON'
    printf 'text,label\na,b\n' >table.CSV
    named table.CSV 'looks like a table.*--csv COLUMN'
    gzip table.CSV
    tok --ids --split line table.CSV.gz 2>&1 | grep 'looks like a table'
    [[ $(tok --ids --jsonl text docs 2>&1) == 97 ]]

    ckpt-eval -q --threads 1 "$model" docs 2>said >scores
    grep 'warning: docs: looks like JSON.*--jsonl' said
    tok --raw docs | ckpt-eval -q --threads 1 "$model" | cmp - scores
    ckpt-eval --lines -q --threads 1 "$model" docs 2>&1 | grep 'warning: docs: looks like JSON'
}

@test "tok answers a line before it awaits the next, compressed or not" {
    for packer in cat gzip zstd xz bzip2; do
        echo a | $packer >part1
        printf 'b\nhalf' | $packer >part2
        echo | $packer >part3
        [[ $(converse 3 tok --split line --ids) == $'97\n98\n104 97 108 102' ]]
    done
    echo '{"t":"a"}' >part1
    echo '{"t":"b"}' >part2
    [[ $(converse 2 tok --jsonl t --ids) == $'97\n98' ]]
    printf 'a\n\n' >part1
    printf 'b\n\n' >part2
    [[ $(converse 2 tok --split blank --ids) == $'97\n98' ]]
}

@test "tok -d answers a line before it awaits the next" {
    echo 9 >part1
    echo 104 105 >part2
    [[ $(converse 2 tok -d --ids --split line) == $'\\t\nhi' ]]
    echo 97 10 >part1
    echo 98 10 >part2
    [[ $(converse 2 tok -d --ids) == $'a\nb' ]]
    echo a | tok --split line >part1
    echo b | tok --split line >part2
    [[ $(converse 2 tok -d --split line) == $'a\nb' ]]
}

@test "the tools that run a model answer a line before they await the next" {
    printf 'the\nki' | gzip >part1
    echo ng | gzip >part2
    for command in 'sample -t 0 -n 3 --lines' 'chat -t 0 -n 3' 'ckpt-eval --lines'; do
        # shellcheck disable=SC2086
        converse 2 $command -q --threads 1 "$model" >answers
        [[ $(wc -l <answers) == 2 ]]
    done
}

@test "tok -d shows controls as text on a terminal, and only there" {
    printf 'a\033]0;x\007b\rc\xc2\x9b\xff\td\r\n' >text
    tok text >stream
    [[ $(on_terminal 'tok -d stream') == 'a\x1b]0;x\x07b\rc\xc2\x9b\xff'$'\td\r\r' ]]
    tok -d stream | cmp - text

    # Ids are decoded in pieces, which may end inside a character.
    printf '中%.0s' {1..2000} >text
    printf '\xe4' >>text
    tok --ids text >ids
    [[ $(on_terminal 'tok -d --ids ids') == "$(head -c -1 text)"'\xe4' ]]
}

@test "sample shows a bare CR as text on a terminal" {
    printf 'a\rb\r\nc' >prompt
    shown=$(on_terminal "sample -q --threads 1 -n 1 --echo $model <prompt")
    [[ $shown == 'a\rb'$'\r\r\n'c* ]]
}
