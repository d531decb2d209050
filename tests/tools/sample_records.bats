#!/usr/bin/env bats
# sample as a filter of records, and its constraints, with a model that knows one short document by heart.

load helpers

setup_file() {
    export model=$BATS_FILE_TMPDIR/run/best.safetensors
    cd "$BATS_FILE_TMPDIR" || return
    for _ in {1..100}; do printf '{"t": "one two\\n\\"six\\" é"}\n'; done | tok --jsonl t |
        shard -q --val 0 | xargs train -q --layers 1 --width 32 --context 16 --batch 8 --steps 120 \
        --threads 1 --optimizer adamw --lr 0.01
}

greedy() {
    sample "$model" -t 0 --threads 1 "$@"
}

@test "records keep their order and their own bytes, and gain the output and why it ended" {
    own=('{"id": 12345678901234567890, "price":1.10, "t": "one", "\u00e9": [1E2, NaN]'
        '{"t":"two\n\"six\""' '{ "t" : "\"six\" \u00e9" ')
    printf '%s}\r\n\n' "${own[@]}" >in.jsonl
    printf '%s,"output":"%s","finish_reason":"%s"}\n' "${own[0]}" ' two\n\"' length \
        "${own[1]}" ' é' stop "${own[2]}" '' stop >expected
    greedy --jsonl t -n 6 <in.jsonl | cmp - expected
    gzip in.jsonl
    greedy --jsonl t -n 6 -i in.jsonl.gz | cmp - expected
    [[ $(echo '{"t":"one"}' | greedy --jsonl t --stop wo) == *'"output":" t","finish_reason":"stop"}' ]]
    [[ $(printf '[\n {\n  "t": "one"\n }\n]' | greedy --jsonl t -n 1) == \
        '{"t": "one","output":" ","finish_reason":"length"}' ]]
}

@test "a table's rows become objects, and a format or -p builds the prompt" {
    printf '\xef\xbb\xbfid;a;b\r\n007;"two\r\n""";s\r\n' >in.csv
    row='{"id":"007","a":"two\n\"","b":"s","output":"@","finish_reason":"length"}'
    expect() { cmp - <(echo "${row/@/$1}"); }
    greedy --csv a -n 2 <in.csv | expect si
    greedy --format '{a}{b}' -i in.csv -n 2 | expect ix
    greedy --format 'two\n"{b}i' --records csv -n 1 <in.csv | expect x
    greedy -p $'two\n"' --csv b -n 2 <in.csv | expect ix
    fails 1 'stdin:1: there is no column "c"; the header has "id", "a", "b"' greedy --csv c <in.csv
    fails 1 'for a table, use --records csv' greedy --format '{a}' <in.csv
}

@test "a key that exists is refused, and --into lets one filter follow another" {
    echo '{"t":"on"}' | greedy --jsonl t -n 3 >first
    for policy in error skip; do
        fails 1 'stdin:1: the record already has "output"; .* --into NAME' \
            greedy --jsonl output --bad-records $policy <first
    done
    [[ $(greedy --jsonl output --into more -n 2 <first) == \
        '{"t":"on","output":"e t","finish_reason":"length","more":"wo","more_finish_reason":"length"}' ]]
}

@test "a bad record ends the input after the answers before it, or is skipped and counted" {
    for bad in '{"t":null}' '{"t":"cut' '{"u":"one"}' '{"t":"longer than the context"}'; do
        printf '%s\n' '{"t":"one"}' '{"t":"two"}' "$bad" '{"t":"on"}' >in.jsonl
        fails 1 '^sample: stdin:3: ' greedy --jsonl t --too-long error <in.jsonl >out
        sed 3d in.jsonl | greedy --jsonl t >clean
        head -n 2 clean | cmp - out
        fails 0 'bad records skipped: 1; the first was stdin:3: ' \
            greedy --jsonl t --too-long error --bad-records skip <in.jsonl >out
        cmp clean out
    done
    greedy --jsonl t --too-long skip <in.jsonl >out
    [[ $(sed -n 3p out) == *'"output":null,"finish_reason":"error"}' && $(wc -l <out) == 4 ]]
}

@test "--logprobs adds the total of the log-probabilities" {
    total=$(echo '{"t":"one"}' | greedy --jsonl t -n 3 --logprobs | sed 's/.*"logprob"://; s/}//')
    near "$total" "$(greedy -p one -n 3 --logprobs | awk '{ sum += $2 } END { print sum }')" 0.00001
}

@test "records draw what the same lines do, in a batch or alone" {
    hot() { sample "$model" -t 1.5 --top-k 4 -n 5 --seed 5 --precision fp32 --threads 1 "$@"; }
    for _ in {1..30}; do printf 'o\none two\nsix\n'; done >lines
    hot --lines <lines | sed 's/"/\\"/g' >expected
    sed 's/.*/{"t":"&"}/' lines | hot --jsonl t | sed 's/.*"output":"//; s/","finish.*//' >out
    cmp <(LC_ALL=C grep -an '^[ -~]*$' expected) <(LC_ALL=C grep -an '^[ -~]*$' out)
    (($(sort -u out | wc -l) > 3))
}

@test "the start that records share is computed once" {
    prose 2000 | tok | train -q --layers 1 --width 16 --context 400 --batch 1 --steps 1 --threads 1 -
    printf '{"t":"%s"}\n' {0..9} |
        sample run/final.safetensors -p "$(prose 320)" --jsonl t -n 2 --threads 1 --stats 2>stats
    (($(awk '$1 == "prompt_tokens" { print $2 }' stats) < 2 * 320))
}

# converse ANSWER PIECE...: sends each piece in one write, and expects a line with that in it.
converse() {
    local piece line
    for piece in "${@:2}"; do
        env printf '%s' "$piece" >&"${COPROC[1]}"
        IFS= read -r -t 20 line <&"${COPROC[0]}"
        [[ $line == *"$1"* ]]
    done
    local input=${COPROC[1]} pid=$COPROC_PID
    exec {input}>&-
    wait "$pid"
}

@test "a record is answered before more is awaited, whatever has come after it" {
    one='{"t":"one"}'
    coproc greedy --jsonl t -n 4 --bad-records skip
    converse '"output":" two"' "$one"$'\n' "$one"$'\n\n' "$one"$'\n{bad\n' "$one"$'\n{"t"' $':"one"}\n'
    coproc greedy --csv t -n 4
    converse '"output":" two"' $'t,u\none,1\none,"a\n' $'b"\n'
}

@test "records take no more memory after 30,000 more" {
    [[ -z ${SANITIZE:-} ]] || skip "the sanitizer holds on to freed memory"
    mkfifo out
    yes '{"id":1,"t":"o"}' | head -n 60000 >in.jsonl
    sample "$model" --jsonl t -n 1 -t 0 --threads 1 -i in.jsonl >out 3>&- &
    resident() { head -n "$1" >/dev/null && awk '$1 == "VmRSS:" { print $2 }' "/proc/$!/status"; }
    { resident 10000 && resident 30000; } <out >kilobytes
    near "$(head -n 1 kilobytes)" "$(tail -n 1 kilobytes)" 128
    [[ $(wc -l <kilobytes) == 2 ]]
}

@test "-i names the text or the lines, which follow -p" {
    printf 'e t' >text
    [[ $(greedy -i text -n 2 </dev/null) == wo && $(greedy -p on -i - -n 2 --echo <text) == 'one two' ]]
    printf 'e\ne t\n' >lines
    [[ $(greedy -p on -i lines --lines -n 2 --echo) == $'one t\none two' ]]
    fails 1 'none: No such file' greedy -i none
}

@test "-p alone leaves stdin unread, and says so only to a terminal" {
    [[ $(printf 'a\nb\n' | while read -r _; do greedy -p one -n 2 2>&1; done) == ' t t' ]]
    command -v script >/dev/null || skip "script(1) is not installed"
    echo text >text
    on_screen() { script -qec "$1 sample '$model' -p one -n 2 $2" /dev/null </dev/null; }
    [[ $(on_screen '' '<text') == *'add -i -'* && $(on_screen 'cat text |' '') == *'add -i -'* ]]
    [[ $(on_screen '' '</dev/null')$(on_screen '' '-i - <text') != *sample:* ]]
}

@test "choices come from flags or a file, and -t 0 takes the likeliest whole, and scores it" {
    printf '\xef\xbb\xbf twoxxxx\r\n\r\n two\r\nsix \r\n' >list
    [[ $(greedy -p $'two\n"' --choices list) == six ]]
    [[ $(greedy -p $'two\n"' --choice 'six" éxxxx' --choice 'sex" é') == 'sex" é' ]] # greedy: six
    line=$(echo '{"t":"\"six\""}' | greedy --jsonl t --choices list --choice ' é' --logprobs)
    [[ $line =~ '"output":" é","finish_reason":"stop","logprob":'(.*)'}' ]]
    near "${BASH_REMATCH[1]}" "$(greedy -p '"six"' -n 4 --ignore-eot --logprobs |
        awk '{ sum += $2 } END { print sum }')" 0.002
    printf '\n \n' >list
    fails 1 '^sample: list: has no choices' greedy -p a --choices list
    printf 'a\n\xff\n' >list
    fails 2 'list:2: .*not UTF-8' greedy -q -p a --choices list
    fails 2 'cannot hold both' greedy --lines --choices - <<<a
}

@test "a lone choice gets a warning" {
    fails 0 'warning: there is only one choice.*--choices' greedy --lines --choice six,two <<<$'a\nb' >out
    [[ $(<out) == $'six,two\nsix,two' ]]
    [[ $(greedy -q -p a --choice six --choice two 2>&1) =~ ^(six|two)$ ]]
}

@test "a schema's first unknown keyword gets a warning, as text, and annotations get none" {
    echo '{"type": "object", "propertes": {}, "requried": [], "additionalProperties": false}' >schema.json
    fails 0 'warning: the schema has "propertes", which is not' greedy -q --lines --schema schema.json <<<$'a\nb' >out
    [[ $(<out) == $'{}\n{}' ]]
    printf '%s' '{"anyOf": [{"const": 1, "%s\u001b\n": 0}]}' >schema.json
    fails 0 'has "%s\\u001B\\n", which' greedy -q -p a --schema schema.json
    # shellcheck disable=SC2016
    echo '{"$schema": "", "$comment": "", "title": "", "x-a": 0, "default": {"b": 0}, "const": 1}' >schema.json
    [[ $(greedy -q -p a --schema schema.json 2>&1) == 1 ]]
}

@test "a pattern holds at any temperature, and a record that was cut off has null" {
    yes one | head -n 20 | sample "$model" --lines -t 9 --threads 1 --regex '[0-9]{2}(é|-)' >out
    [[ $(grep -cxE '[0-9]{2}(é|-)' out) == 20 ]]
    fails 0 'cut off 1 output that had not ended after 2 tokens' \
        greedy --jsonl t --regex 'a{3}' -n 2 <<<'{"t":"one"}' >out
    [[ $(<out) == '{"t":"one","output":null,"finish_reason":"length"}' ]]
    fails 2 '^sample: --regex: ' greedy -p a --regex '(a'
    fails 2 'only one of' greedy -p a --regex a --choice b
    fails 2 '--stop .* cannot be used together' greedy -p a --regex a --stop b
}

@test "a schema's result is JSON in every form, and null when it is cut off" {
    printf '\xef\xbb\xbf{\r\n"const": ["a\\"\\n"]\r\n}' >schema.json
    json=(greedy --schema schema.json)
    value='["a\"\n"]'
    [[ $("${json[@]}" --jsonl t <<<'{"t":""}') == '{"t":"","output":'"$value"',"finish_reason":"stop"}' ]]
    printf '%s\n' "$value" "$value" | cmp - <("${json[@]}" --lines <<<$'a\nb')
    [[ $("${json[@]}" -p a -n 9) == "$value" && $("${json[@]}" -p a -n 8) == null ]]
    echo '{"const": 1234}' >schema.json # whose start is JSON too
    [[ $("${json[@]}" --jsonl t -n 2 <<<'{"t":""}') == *'"output":null,"finish_reason":"length"}' ]]
    echo '{"uniqueItems": true}' >schema.json
    run ! "${json[@]}" -p a
    [[ $output == 'sample: schema.json: '*uniqueItems* ]]
}

@test "options that do not go with records are refused" {
    fails 2 '--jsonl and --lines cannot' greedy --jsonl t --lines
    fails 2 '--jsonl and --format cannot' greedy --jsonl t --format '{t}'
    fails 2 '--into needs --jsonl, --csv or --format' greedy -p one --into x
    fails 2 "--format: '\{t' is not a field" greedy --format '{t' </dev/null
    fails 2 'named by --csv, not --jsonl' greedy --jsonl t --records csv </dev/null
}
