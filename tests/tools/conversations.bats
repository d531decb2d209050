#!/usr/bin/env bats
# The layouts of chat data that tok --chat reads, and conversations made from tables.

load helpers

# messages ROLE CONTENT...: a record in the plainest layout. The content is not escaped.
messages() {
    local list
    list=$(printf '{"role": "%s", "content": "%s"},' "$@")
    printf '{"messages": [%s]}\n' "${list%,}"
}

# means RECORD ROLE CONTENT...: the record gives that conversation's stream, without a word.
means() {
    messages "${@:2}" | tok --chat >expected
    printf '%s\n' "$1" | tok --chat 2>said | cmp - expected
    [[ ! -s said ]]
}

@test "each layout gives the stream of the same conversation as messages" {
    for record in \
        '{"conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "4"}]}' \
        '{"conversation": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": 4}]}' \
        '{"prompt": "Hi", "completion": "4"}' \
        '{"prompt": [{"role": "user", "content": "Hi"}], "completion": [{"role": "assistant", "content": "4"}]}' \
        '{"instruction": "Hi", "context": "", "response": "4"}' \
        '{"instruction": "Hi", "input": null, "output": 4, "history": [], "system": "", "tools": "[]"}' \
        '{"messages": [{"role": "user", "content": [{"type": "text", "text": "H"}, {"type": "text", "text": "i"}]}, {"role": "assistant", "content": "4", "weight": 1, "tool_calls": null, "name": null}]}' \
        '{"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": null, "refusal": "4"}]}' \
        '[{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "4"}]' \
        '[[{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "4"}]]' \
        $'[\n {"from": "human", "value": "Hi"},\n {"from": "gpt", "value": "4"}\n]' \
        $'{\n "prompt": "Hi",\n "response": "4"\n}'; do
        means "$record" user Hi assistant 4
    done
}

@test "a system prompt, a history and a context are used" {
    means '{"system": "S", "messages": [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "A"}]}' \
        system S user Q assistant A
    means '[{"role": "developer", "content": "S"}, {"role": "assistant", "content": "A"}]' \
        system S assistant A
    means '{"system": "S", "history": [["Q", "A"]], "instruction": "I", "input": "N", "output": "O"}' \
        system S user Q assistant A user 'I\n\nN' assistant O
    means '{"instruction": "I", "context": "C", "response": "R"}' user 'I\n\nC' assistant R
}

@test "a number keeps its digits" {
    means '{"instruction": "I", "input": 1.10, "output": 123456789012345678901}' \
        user 'I\n\n1.10' assistant 123456789012345678901
}

@test "NaN, which pandas has for a missing value, is null and is not learned" {
    means '{"instruction": "I", "input": NaN, "output": "NaN", "note": NaN}' user I assistant NaN
    echo '{"instruction": "I", "output": NaN}' | fails 1 '"output" is not a string' tok --chat --ids
    echo '[{"role": "assistant", "content": NaN}]' | fails 0 'no reply.*: 1$' tok --chat --ids
    echo '{"a": "Q", "b": NaN}' | fails 1 '"b" is null' tok --chat --ids --user '{a}' --assistant '{b}'
}

@test "lists of messages come one a line, among other records" {
    list='[{"role": "user", "content": "Q"}, {"role": "assistant", "content": "A"}]'
    printf '%s\n' "$list" '{"prompt": "Q", "completion": "A"}' "$list" | tok --chat --ids >ids
    [[ $(wc -l <ids) == 3 && $(sort -u ids) == "$(messages user Q assistant A | tok --chat --ids)" ]]
}

@test "each key that is not used is named once, in one warning" {
    record='{"id": 1, "system": "lost", "messages": [{"role": "system", "content": "S"},
        {"role": "assistant", "name": "Al", "content": "A", "weight": 0.5}], "none": null}'
    echo "[$record, $record]" >data
    fails 0 '^tok: warning: keys that were not used: "name", "weight", "id", "system"$' \
        tok --chat --ids data data >ids
    [[ $(sort -u ids) == "$(messages system S assistant A | tok --chat --ids)" ]]
    seq -f '{"prompt": "Q", "completion": "A", "key %.0f": 1}' 200 |
        fails 0 '"key 1", "key 2", .*" and more$' tok --chat --ids >ids
}

@test "a reply of weight 0, or of null, is nothing to learn" {
    question='{"role": "user", "content": "Q"}'
    for reply in '"content": "A", "weight": 0' '"content": null'; do
        echo "[$question, {\"role\": \"assistant\", $reply}]" | fails 0 'no reply.*: 1$' tok --chat --ids
    done
}

@test "what cannot be shown to a model is refused by name" {
    refused() {
        echo "$1" | fails 1 "^tok: stdin:1: $2" tok --chat --ids
    }
    refused '[{"role": "assistant", "content": "", "tool_calls": [{}]}]' 'ChatML does not write "tool_calls"'
    refused '[{"role": "assistant", "function_call": {"name": "f"}}]' 'message 1: "function_call" is not impl'
    refused '{"functions": [{}], "prompt": "Q", "completion": "A"}' '"functions" is not implemented'
    refused '[{"from": "function_call", "value": "{}"}]' "message 1: the role 'function_call'"
    refused '[{"role": "user", "content": [{"type": "image_url"}]}]' "message 1: .*'image_url'"
    refused '{"instruction": "I", "output": "O", "history": [["Q"]]}' '"history": item 1 is not a pair'
    refused '{"instruction": "I", "output": null}' '"output" is not a string'
    refused '{"messages": "[]"}' '"messages" is a string, not a list'
    refused '{"prompt": "Q"}' 'there is no "completion"'
    refused '{"question": "Q", "answer": "A"}' '.*name other fields in --user and --assistant'
    refused 'question,answer' '.*for a table, use --records csv'
}

@test "formats make conversations from any table" {
    messages system 'Be x' user '{T}: a {label}\n\\n' assistant 7 | tok --chat >expected
    formats=(--system 'Be {the mood}' --user '{{T}}: {text}\n\\n' --assistant '{label}')
    printf 'text;label;the mood;other\r\na {label};7;x;y\r\n' >table.csv
    tok --chat "${formats[@]}" --records csv <table.csv | cmp - expected
    tr ';' '\t' <table.csv | tok --chat "${formats[@]}" --records tsv | cmp - expected
    gzip table.csv
    tok --chat "${formats[@]}" table.csv.gz | cmp - expected
    echo '{"text": "a {label}", "label": 7, "the mood": "x"}' |
        tok --chat "${formats[@]}" --records jsonl | cmp - expected
}

@test "a field that is a list or an object is its JSON" {
    messages user Q assistant '{\"a\": [1.10, null]}' | tok --chat >expected
    echo '{"x":{"a":[1.10,null]}}' | tok --chat --user Q --assistant '{x}' | cmp - expected
}

@test "a table may have a layout's columns, and --system opens what has no system prompt" {
    { messages system 'Be x' user Q assistant A && messages system S user Q assistant A; } |
        tok --chat >expected
    printf 'instruction,output,system,mood\nQ,A,,x\nQ,A,S,x\n' |
        tok --chat --records csv --system 'Be {mood}' 2>said | cmp - expected
    [[ ! -s said ]]
}

@test "a format's faults are named" {
    fails 2 '--user needs --chat' tok --user '{a}' --assistant '{b}'
    fails 2 '--user and --assistant each need the other' tok --ids --chat --user '{a}'
    fails 2 'name no field; write one as \{name\}' tok --ids --chat --user text --assistant label
    for format in '{a' 'a}' '{}' '{"a": 1}'; do
        fails 2 '^tok: --assistant: .* for a brace, write \{\{ or \}\}' \
            tok --ids --chat --user Q --assistant "$format"
    done
    formats=(--ids --chat --user '{a}' --assistant '{b}')
    echo a,c | fails 1 'stdin:1: there is no column "b"' tok "${formats[@]}" --records csv
    printf 'a,b\nQ,\n' | fails 1 'stdin:2: --assistant gives an empty reply' tok "${formats[@]}" --records csv
    echo '{"a": 1}' | fails 1 'stdin:1: there is no "b"' tok "${formats[@]}"
    echo '{"a": null, "b": 1}' | fails 1 'stdin:1: "a" is null' tok "${formats[@]}"
}
