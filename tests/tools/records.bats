#!/usr/bin/env bats
# Records, as tok reads them: JSON as Python writes it, CSV and TSV, and bad records.

load helpers

# texts ARGUMENT...: the documents, each ended by a slash, with their newlines escaped.
texts() {
    tok "$@" | tok -d --split line | tr '\n' /
}

@test "JSON is read as Python writes it" {
    [[ $(echo '{"text":"a\ud83d","score":NaN}' | tok --ids --jsonl text) == '97 239 191 189' ]]
    echo '{"a": [Infinity, -Infinity, 1e999], "text": "\ude00b", "c": -1000000000000000019884624838656}' >data
    [[ $(tok --ids --jsonl text data) == '239 191 189 98' ]]
}

@test "every surrogate pair is its character" {
    # U+1D800 and U+2D800, whose low 16 bits are those of a surrogate.
    printf '%s\n' '{"text": "\ud836\udc00\uD876\uDC00\\ud836"}' >data
    [[ $(tok --ids --jsonl text data) == '240 157 160 128 240 173 160 128 92 117 100 56 51 54' ]]
}

@test "a key is whole even with a NUL in it, and the last of two stands" {
    echo '{"text": "a", "text": "b", "text\u0000": "c"}' >data
    [[ $(texts --jsonl text data) == b/ ]]
}

@test "a tokenizer's configuration may have transformers' default model_max_length" {
    mkdir model
    echo abab | tok --train 260 >model/tokenizer.json
    echo '{"model_max_length": 1000000000000000019884624838656}' >model/tokenizer_config.json
    [[ $(printf ab | tok -v model --ids) == 259 ]]
}

@test "indented JSON, as jq writes it, is read" {
    printf '{\r\n  "text": "a}"\r\n}\r\n{\n  "text": "b"\n}' >data
    [[ $(texts --jsonl text data) == 'a}/b/' ]]
    printf '{\n"text": "a"}\n{\n"text": 1\n}' | fails 1 '^tok: stdin:3: "text"' tok --ids --jsonl text
}

@test "a record with too many values is refused before they are built" {
    { printf '{"text": "a", "items": [{}' && head -c 20000000 /dev/zero | sed 's/./,{}/g' && echo ']}'; } >data
    fails 1 'data:1: past the limit of 4194304 JSON values, or 262144 objects' \
        tok --threads 1 --ids --jsonl text data
}

@test "a table reads the same however it was saved" {
    printf '%s\n' 'id,text' '1,"a, ""b""' '' 'c"' '2,5" é' '3,' >clean
    expected='a, "b"\n\nc/5" é//'
    same() {
        cat >data
        [[ $(texts --csv text "$@" data) == "$expected" ]]
    }
    same <clean
    { printf '\xef\xbb\xbf' && sed 's/$/\r/' clean; } | same
    head -c -1 clean | gzip | same
    tr '\n' '\r' <clean | same
    sed 's/,/;/' clean | same
    sed 's/,/\t/' clean | same
    sed 's/,/\t/' clean | same --records tsv
    sed 's/,/|/' clean | same
    sed 's/,/, /' clean | same
    { echo 'sep=:' && sed 's/,/:/' clean; } | same
    { printf '\n,\n' && cat clean && printf ',\n \n\n'; } | same
    sed '1s/.*/"id","text"/' clean | same
    sed '1s/id//' clean | same
    cat clean clean >twice
    [[ $(texts --csv text twice) == "$expected$expected" ]]
}

@test "the separator is the one that the header has outside quotes" {
    [[ $(printf '"a,b,c";text\n1,5;x,y\n' | texts --csv text) == x,y/ ]]
    [[ $(printf 'price, net;text\n1,5;x\n' | texts --csv text) == x/ ]]
    [[ $(printf 'text\na;b\n""\ntext\n' | texts --csv text) == 'a;b//text/' ]]
}

@test "a TSV field that only starts with a quotation is text" {
    [[ $(printf 'text\tn\n"Hi," she said\t1\n' | texts --csv text) == '"Hi," she said/' ]]
}

@test "a table's faults are named with their line" {
    refused() {
        printf '%b' "$1" | fails 1 "^tok: stdin:$2" tok --ids --csv text
    }
    refused '\nbody;label\n' '2: there is no column "text"; the header has "body", "label"$'
    refused 'text,a,text\n' '1: the header has the column "text" twice'
    refused 'text,a\n"b\nc",1\nd\n' '4: the row has 1 field, but the header has 2$'
    refused 'text,a\nb,c,1\n' '2: the row has 3 fields, but the header has 2; .* in quotes'
    refused 'text,a\n"b" c,1\n' '2: text follows a closing quote'
    refused 'text,a\nb,1\n"c,2\nd,3\n' '3: a quote is opened and never closed'
    refused 'text,a\ncaf\xe9,1\n' '2: .*save the file as UTF-8'
    refused 'text,a\rb,1\rc\r' '3: the row has 1 field'
    refused '{"text": "a"}\n' '1: this is JSON'
    refused "text$(seq -s '' -f ',%.0f' 65536)" '1: the header is past the limit of 65536 columns'
}

@test "a quote that is left open does not take in an endless file" {
    fails 1 ':2: the row is longer than the limit of 64 MiB' \
        tok --ids --csv text <(printf 'text\n"' && yes "$(printf '%04000d' 0)")
}

@test "a bad record is an error, or is skipped and counted in one warning" {
    printf '%s\n' '{"text": "a"}' '{"text": null}' '{"text": "cut' '3' '{"text": "b"}' >data
    fails 1 '^tok: data:2: "text" is not a string' tok --ids --jsonl text data
    fails 0 'warning: bad records skipped: 6; the first was data:2: "text" is not a string$' \
        tok --ids --jsonl text --bad-records skip data data >ids
    [[ $(xargs <ids) == '97 98 97 98' ]]
    printf 'text,n\na,1\nragged\n"x"y,2\n\xff,3\nb,4\n' >table
    fails 0 'skipped: 3; the first was table:3:' tok --ids --csv text --bad-records skip table >ids
    [[ $(xargs <ids) == '97 98' ]]
    echo '[{"text": "a"}, null, {}, {"text": "b"}]' |
        fails 0 'skipped: 2' tok --ids --jsonl text --bad-records skip >ids
    [[ $(xargs <ids) == '97 98' ]]
}

@test "nothing is skipped when the next record cannot be found, or the column is missing" {
    skipping() {
        printf '%b' "$1" | fails 1 "$2" tok --ids --bad-records skip "${@:3}"
    }
    skipping 'text,n\n"a,1\nb,2\n"c",3\n' 'stdin:2: text follows a closing quote' --csv text
    skipping '[{"text": "a},\n{"text": "b"}]' 'not valid JSON' --jsonl text
    skipping 'body\na\n' 'there is no column' --csv text
}

@test "a record that lacks the field is told by the keys that it has" {
    echo '{"body": "a", "id": 1}' |
        fails 1 'there is no "text"; the record has "body", "id"$' tok --ids --jsonl text
    echo '{}' | fails 1 'there is no "text"$' tok --ids --jsonl text
}

@test "--train learns from a column alone" {
    printf 'text,z\nb,y\nragged\na,x\n' >table
    fails 0 'skipped: 1' tok --train chars --csv text --bad-records skip table >from-table
    printf ab | tok --train chars | cmp - from-table
}

@test "the options for records need records" {
    fails 2 '--csv and --chat cannot' tok --csv text --chat
    fails 2 '--records needs --jsonl, --csv or --chat' tok --records csv
    fails 2 '--bad-records needs' tok --split line --bad-records skip
    fails 2 'named by --csv, not --jsonl' tok --ids --jsonl text --records csv
    fails 2 'named by --jsonl, not --csv' tok --ids --csv text --records jsonl
}
