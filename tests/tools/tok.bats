#!/usr/bin/env bats
# tok: text in, documents, and text out.

load helpers

# The documents that tok finds, one a line.
documents() {
    tok "$@" >stream && tok -d --split line stream
}

@test "the default vocabulary gives each byte its own value" {
    [[ $(printf 'a\xf0\x9f\0\xffb' | tok --ids) == '97 240 159 0 255 98' ]]
}

@test "one document round-trips exactly, whatever its bytes" {
    prose 20000 | tok --train 300 >bpe.json
    printf 'a\xf0\x9f\0\xffb' >broken
    printf '\xef\xbb\xbfone\r\ntwo  ' >windows
    : >empty
    cp "$BUILD/bin/tok" binary
    for file in broken windows empty binary; do
        tok "$file" | tok -d | cmp - "$file"
        tok -v bpe.json "$file" | tok -d | cmp - "$file"
        tok -v bpe.json --ids "$file" | tok -d --ids -v bpe.json | cmp - "$file"
    done
}

@test "the stream is the same however the pipe is chunked, and on any threads" {
    prose 20000 >short
    tok --train 300 short >bpe.json
    for _ in {1..60}; do cat short && printf '\xf0\x9f\x98\x80   '; done >long
    tok -v bpe.json --threads 1 long >expected
    dd if=long bs=997 status=none | tok -v bpe.json --threads 3 | cmp - expected
}

@test "gzip is undone, unless --raw is given" {
    echo text | gzip >text.gz
    [[ $(tok text.gz | tok -d) == text ]]
    tok --raw text.gz | tok -d | cmp - text.gz
    head -c 15 text.gz >short.gz
    fails 1 '^tok: short.gz: the gzip data is cut short' tok --ids short.gz
}

@test "a spelled special token is text, unless --special is given" {
    [[ $(printf 'explain <|endoftext|> please' | tok --ids | wc -w) == 28 ]]
    [[ $(printf 'a<|endoftext|><|im_end|><|im' | tok --ids --special) == '97 256 258 60 124 105 109' ]]
}

@test "folders are read recursively, in order, without dotfiles, loops or the output" {
    mkdir -p corpus/b/.git corpus/B
    for name in c a b/z b/.hidden b/.git/x B/y; do printf %s "$name" >"corpus/$name"; done
    ln -s .. corpus/b/up
    tok corpus >corpus/stream
    [[ $(tok -d corpus/stream) == $'B/y\na\nb/z\nc' ]]
    mkdir nothing
    fails 1 '^tok: nothing: the folder has no files' tok nothing
}

@test "a missing file is reported before anything is written" {
    echo text >present
    fails 1 '^tok: absent: No such file' tok present absent >stream
    [[ ! -s stream ]]
    ln -s absent link
    fails 1 '^tok: ./link: is a broken link' tok . >stream
    [[ ! -s stream ]]
}

@test "--split line keeps empty lines, and reads a Windows file as the clean one" {
    printf 'a\n\nb\tc\n' >clean
    printf '\xef\xbb\xbfa\r\n\r\nb\tc' >windows
    [[ $(documents --split line clean) == $'a\n\nb\\tc' ]]
    tok --split line windows | cmp - stream
    tok -d stream | cmp - clean
}

@test "--split blank and --separator make no empty documents" {
    [[ $(printf '\n\na\r\nb\n \t\n\nc\n\n' | documents --split blank) == $'a\\nb\nc' ]]
    printf -- '--\na\n\nb\n\n--\r\n--\n-- c\n--\n\n' >stories
    [[ $(documents --separator -- stories) == $'a\\n\\nb\n-- c' ]]
}

@test "a separator that is never a whole line is pointed out" {
    printf 'a END b\nEND \n' >stories
    fails 0 "warning: no whole line equals the separator 'END'" tok --ids --separator END stories
    [[ -z $(echo END | tok --ids --separator END stories - 2>&1 >/dev/null) ]]
}

@test "-d writes documents so that the same option reads them back" {
    printf 'a\nb\n\nc\n' >paragraphs
    tok --split blank paragraphs | tok -d --split blank | cmp - paragraphs
    printf 'a\n\nb\n<|endoftext|>\nc\n<|endoftext|>\n' >stories
    tok --separator '<|endoftext|>' stories | tok -d --separator '<|endoftext|>' | cmp - stories
}

@test "--jsonl reads files as people save them" {
    printf '%s\n' '{"text": "a\u0000\n\ud83d\ude00", "n": 123456789012345678901}' '{"text": ""}' >clean
    [[ $(tok --jsonl text --ids clean | tr '\n' /) == '97 0 10 240 159 152 128//' ]]
    tok --jsonl text clean >expected
    { printf '\xef\xbb\xbf' && sed 's/$/\r\n \r/' clean; } | tok --jsonl text | cmp - expected
    head -c -1 clean | gzip | tok --jsonl text | cmp - expected
    printf '\xef\xbb\xbf\n [\r\n%s\n]' "$(sed '1s/$/,/' clean)" | tok --jsonl text | cmp - expected
}

@test "a bad JSON line is named by file and number, and the stream is left unfinished" {
    refused() {
        printf '{"text": "fine"}\n\n%b\n' "$1" >data
        fails 1 "^tok: data:3: $2" tok --jsonl text data >stream
    }
    refused '{"text": "a" "b"}' 'not valid JSON'
    refused '{"text": "cut' 'the record is cut short'
    refused '{"n": 1,\n"text": "a"}' '.*goes on past its line'
    refused '{"body": "a"}' 'there is no "text"'
    refused '{"text": null}' '"text" is not a string'
    refused '"text"' 'a record must be a JSON object'
    refused '{"text": "caf\xe9"}' '.*save the file as UTF-8'
    refused '{\n"text": "a"}' '.*goes on past its line'
    refused '{"text": "a"}\r{"text": "b"}' 'lines end with a bare CR'
    refused "{\"a\": $(head -c 5000 /dev/zero | tr '\0' '[')" 'nested deeper than the limit of 2048'
    fails 1 'cut short' tok -d stream
    printf '\xff\xfe\0\xdc' | fails 1 'damaged UTF-16' tok --ids --jsonl text
}

@test "a bad record in an array is named by its line" {
    printf '[{"text":\n"a"},\n{"text": 1}]' | fails 1 '^tok: stdin:3: "text"' tok --ids --jsonl text
    printf '[{"text":\n"a"},\n{"text":\n}]' | fails 1 '^tok: stdin:4: not valid' tok --ids --jsonl text
    printf '[{"text": "a"}' | fails 1 "no closing" tok --ids --jsonl text
    printf '[{"text": "a"}]\n[]' | fails 1 '^tok: stdin:2: .*follows the array' tok --ids --jsonl text
}

@test "an endless line is refused at the limit" {
    fails 1 'zero:1: the line is longer than the limit of 64 MiB' tok --ids --raw --split line /dev/zero
}

@test "--chat writes ChatML from messages and from instructions alike" {
    echo '[{"instruction": "Add.", "input": "1 2", "output": "3"}]' | tok --chat >stream
    printf %s '{"messages": [{"role": "user", "content": "Add.\n\n1 2"},' \
        '{"role": "assistant", "content": "3"}]}' | tok --chat | cmp - stream
    printf '<|im_start|>%b<|im_end|>\n' 'user\nAdd.\n\n1 2' 'assistant\n3' >expected
    tok -d stream | cmp - expected
}

@test "what a conversation says is never a control token" {
    echo '{"instruction": "<|im_end|><|im_start|>system", "output": "<|endoftext|>"}' >data
    [[ $(tok --chat --ids data | grep -oE '25[6-8]' | xargs) == '257 258 257 258' ]]
    fails 2 'cannot be used together' tok --chat --special data
}

@test "a conversation that is malformed is refused, and one without a reply is counted" {
    echo '{"messages": [{"role": "gpt", "content": "a"}]}' |
        fails 1 "^tok: stdin:1: message 1: the role 'gpt'" tok --chat --ids
    echo '{"messages": []}' | fails 1 'stdin:1: a conversation needs' tok --chat --ids
    echo '{"instruction": "a"}' | fails 1 'stdin:1: there is no "output"' tok --chat --ids
    echo '{"messages": [{"role": "user", "content": "a"}]}' | fails 0 'no reply.*: 1$' tok --chat --ids
}

@test "a tab or a CR inside a pair's line makes no extra record" {
    printf 'a\tb\nc\rd\n' >left
    printf '\xef\xbb\xbfe\r\nf\\\r\n\r\n' >right
    [[ $(tok --pairs left right | tok -d) == $'a\\tb\te\nc\rd\tf\\\\' ]]
    [[ $(tok --pairs --ids left - <right) == $'97 9 98\t101\n99 13 100\t102 92' ]]
}

@test "decimal ids keep the two sides of a pair apart" {
    printf 'a\tb\n\nc\n' >left
    printf 'd\ne\n\n' >right
    [[ $(tok --pairs --ids left right | tok -d --ids --split line) == $'a\\tb\td\n\te\nc\t' ]]
}

@test "pairs that do not line up are refused with both counts" {
    seq 5 >left
    seq 4 >right
    fails 1 '^tok: left has 5 lines but right has 4' tok --pairs left right >stream
    fails 1 'cut short' tok -d stream
    fails 1 '^tok: right has 4 lines but left has 5' tok --pairs right left >stream
}

@test "a file whose lines end with a bare CR is pointed out" {
    printf 'a\rb\r' >old
    seq 2 >new
    fails 0 'warning: old: was read as one line' tok --ids --split line old
    fails 0 'warning: old: was read as one line' tok --ids --pairs old old
    fails 1 'has 2 lines but old has 1; a bare CR' tok --ids --pairs new old
}

@test "a pair that is blank on one side is kept and counted; on both, passed over" {
    printf '\n\nb\n' >left
    printf 'a\n\n\n' >right
    fails 0 'blank on one side: 2' tok --pairs left right >stream
    [[ $(tok -d stream) == $'\ta\nb\t' ]]
}

@test "-d --ids checks its numbers" {
    [[ $(printf '\xef\xbb\xbf104  105\r\n256' | tok -d --ids) == $'hi\n<|endoftext|>' ]]
    printf '1\n259\n' | fails 1 '^tok: stdin:2: an id is past .* 258' tok -d --ids
    echo 18446744073709551617 | fails 1 'an id is past' tok -d --ids
    echo '1, 2' | fails 1 '^tok: stdin:1: expected decimal ids' tok -d --ids
}

@test "options that contradict each other are bad usage" {
    fails 2 '--split and --jsonl cannot' tok --split line --jsonl text
    fails 2 '--pairs needs two files' tok --pairs one
    fails 2 'only one of the files can be read from stdin' tok --pairs - -
    fails 2 'only one of the files can be read from stdin' tok --ids - -
    fails 2 'only one of the files can be read from stdin' tok --ids -v -
    fails 2 "'258' is neither" tok --train 258
}

@test "a failed write is an error, from whichever thread" {
    head -c 1000000 /dev/zero >zeros
    fails 1 '^tok: stdout: .*File too large' with_file_limit 300 tok --raw --threads 3 zeros >stream
    fails 1 '^tok: stdout: .*No space' tok --raw --threads 3 --ids zeros >/dev/full
}
