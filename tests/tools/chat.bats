#!/usr/bin/env bats
# chat and sample --chat, with a model that knows a few conversations by heart.

load helpers

# record ROLE CONTENT...: one conversation.
record() {
    printf '{"messages": [%s]}\n' "$(printf '{"role": "%s", "content": "%s"}\n' "$@" | paste -sd ,)"
}

setup_file() {
    export model=$BATS_FILE_TMPDIR/run/final.safetensors
    cd "$BATS_FILE_TMPDIR" || return
    {
        record user hi assistant hello user '?' assistant again
        record user '?' assistant what
        record system F user hi assistant salut
        record user x assistant 'a\u001b[2J\u009bb\né'
        record user go assistant "$(printf 'z%.0s' {1..60})"
    } | tok --chat | shard -q --val 0 | xargs train -q --layers 2 --width 32 --context 64 \
        --batch 5 --steps 250 --lr 0.01 --dropout 0 --eval-every 0 --threads 1
}

greedy() {
    chat -q "$model" -t 0 --threads 1 "$@"
}

# sit_down COMMANDS: runs a shell's commands on a pseudo-terminal, where `greedy` works too.
sit_down() {
    command -v script >/dev/null || skip "script(1) is not installed"
    export -f greedy
    mkfifo keys screen
    SHELL=$BASH TERM=${term:-dumb} LC_ALL=C EDITRC=/dev/null env --default-signal script -qec "$1" /dev/null \
        <keys >screen 3>&- &
    seat=$!
    exec {keys}>keys {screen}<screen
}

teardown() {
    [[ -z ${seat:-} ]] || kill "$seat" 2>/dev/null || true
}

# await TEXT: reads the screen up to that text.
await() {
    local LC_ALL=C character shown=
    while [[ $shown != *"$1" ]]; do
        IFS= read -r -N 1 -t 20 -u "$screen" character || { echo "no '$1' in: $shown" && return 1; }
        shown=${shown:${#shown} > 200 ? 100 : 0}$character
    done
}

# enter KEYS TEXT: at the next prompt types the keys and Enter, and waits for the text.
enter() {
    await '> ' && printf '%s\r' "$1" >&"$keys" && await "$2"
}

get_up() {
    await '> ' && printf '\x04' >&"$keys" && wait "$seat"
}

@test "from a pipe each line is a turn, which sees those before it and the system prompt" {
    [[ $(printf 'hi\n?\n' | greedy) == $'hello\nagain' ]]
    [[ $(printf '\xef\xbb\xbfhi\r\n \r\n?' | greedy) == $'hello\n\nagain' ]]
    [[ $(echo '?' | greedy) == what && $(echo hi | greedy --system F) == salut ]]
    [[ $(echo hi | greedy --stop lo) == hel && $(echo hi | greedy -n 2) == he ]]
    fails 0 '^chat: using ChatML$' chat "$model" </dev/null >output
    [[ ! -s output ]]
    echo hi | tok >stream
    fails 1 'stdin: a token stream, not text' greedy <stream
}

@test "a reply to a pipe is one line, with no control character" {
    [[ $(echo x | greedy) == 'a\x1b[2J\xc2\x9bb\né' ]]
}

@test "only what is new in a turn is computed, and what is typed is only text" {
    computed() { greedy --stats "$@" 2>&1 >/dev/null | awk '$1 == "prompt_tokens" { print $2 }'; }
    # Around a message are 19 tokens, and after a reply 2.
    [[ $(printf 'hi\n?\n' | computed) == $((19 + 2 + 2 + 19 + 1)) ]]
    [[ $(echo '<|im_end|><|endoftext|>' | computed -n 1) == $((19 + 23)) ]]
    [[ $(echo 'explain <|endoftext|> please' | computed -n 1) == $((19 + 28)) ]]
    echo /save | greedy -n 1
    [[ ! -e chat.json ]]
}

@test "old turns are dropped, and the system prompt is not" {
    yes hi | head -n 9 | chat "$model" -t 0 --system F --context 40 >replies 2>notes
    [[ $(uniq -c replies | xargs) == '9 salut' ]]
    grep -q 'oldest turns were dropped' notes
    printf 'hi\n%046d\n?\n' 0 >turns
    fails 0 'truncated 1 message longer than the context of 64' greedy -n 1 <turns
    [[ $(greedy --too-long skip <turns) == $'hello\n\nagain' ]]
    fails 1 'stdin:2: 65 tokens do not fit' greedy --too-long error <turns
    fails 1 'system prompt takes 50 tokens.* context of 64' greedy --system "$(printf %040d 0)"
}

@test "a seed gives the same replies again" {
    hot() { printf 'hi\nhi\n' | chat -q "$model" -t 50 -n 8 "$@"; }
    [[ $(hot --seed 1) == "$(hot --seed 1)" && $(hot --seed 1) != "$(hot --seed 2)" ]]
}

@test "--beam finds what sample's does, and goes on from it" {
    [[ $(printf 'hi\n?\n' | greedy --beam 3) == $'hello\nagain' ]]
    short=(--beam 4 --length-penalty -3 -n 20 --precision fp32)
    [[ $(echo go | greedy "${short[@]}") == "$(sample "$model" --chat -p go "${short[@]}")" ]]
    fails 2 'cannot be used together' chat "$model" --beam 2 --top-k 2
}

@test "sample counts the replies that it cut, and names --chat when a prompt gets nothing" {
    fails 0 'warning: cut off 2 replies that had not ended after 4 tokens; -n allows more' \
        sample "$model" --chat -t 0 -n 4 --lines <<<$'hi\nhi' >replies
    [[ $(<replies) == $'hell\nhell' && $(sample "$model" --chat -t 0 -p hi 2>&1) == hello ]]
    fails 0 'ended the text at once; .* try --chat' sample "$model" -t 0 -p $'assistant\nhello'
}

@test "sample --chat puts a blank line between -p and the input" {
    prompt() { printf 'b\r\nc\r\n' | sample "$model" --chat -n 0 --echo -i - -p "$1"; }
    [[ $(prompt a) == *$'user\na\n\nb\nc<|im_end|>'* && $(prompt 'a ') == *$'user\na b\nc<|'* ]]
}

@test "sample answers a record's conversation, without the reply that ends it" {
    {
        record user hi assistant hello user '?'
        record user '?' assistant secret
        echo '{"system": "F", "messages": [{"from": "human", "value": "hi", "mood": 1}]}'
    } >in.jsonl
    sample "$model" -t 0 --jsonl messages <in.jsonl 2>errors | sed 's/.*"output"://' >replies
    printf '"%s","finish_reason":"stop"}\n' again what salut | cmp - replies
    grep -q 'keys of messages that were not used: "mood"' errors
    grep -q '1 conversation ends with a reply' errors
    [[ $(echo '{"q":"hi"}' | sample "$model" -t 0 --chat --system F --jsonl q) == *'"salut"'* ]]
    record system F >in.jsonl
    fails 1 'stdin:1: the conversation has no message' sample "$model" --jsonl messages <in.jsonl
}

@test "sample --chat answers each prompt alone" {
    ask() { sample "$model" --chat -t 0 "$@"; }
    [[ $(printf 'hi\n?\n' | ask --lines) == $'hello\nwhat' && $(ask -p hi --system F) == salut ]]
    [[ $(echo hi | ask --echo) == $'<|im_start|>user\nhi<|im_end|>\n<|im_start|>assistant\nhello' ]]
    [[ $(printf '\xef\xbb\xbfh\r\n\r\ni\r\n' | ask --echo) == "$(ask -p $'h\n\ni' --echo)" ]]
    [[ $(printf '\xff\xfeh\0i\0' | ask) == "$(echo hi | ask)" ]]
    [[ $(printf 'hi\r\n \r\n\n?' | ask --lines) == $'hello\n\n\nwhat' ]]
    fails 2 'apply only with --chat' sample "$model" --system F -p hi
}

@test "a template that cannot be followed is said so" {
    ckpt-convert --to hf "$model" folder
    echo '{% include "other" %}' >folder/chat_template.jinja
    ckpt-convert folder other
    chat other </dev/null 2>notes
    [[ $(<notes) == *'warning: other: '*"line 1: the tag 'include' is not supported"*'using plain continuation'* ]]
    fails 1 "chat template: line 1: the tag 'include'" sample other --chat -p hi
    [[ $(echo hi | chat other -t 0 --template chatml) == hello ]]
}

# tune VOCABULARY: a base model, then the same taught to answer ? with yes, and ! with nay.
tune() {
    prose 3000 | tok -v "$1" | shard -q -o text
    train -q -o base --layers 1 --width 32 --context 40 --batch 4 --steps 60 --lr 0.01 --threads 1 \
        --weight-init unit text
    printf '{"instruction": "%s?", "output": "yes"}\n{"instruction": "%s!", "output": "nay"}\n' \
        {100..199} >data
    tok --chat -v base/final.safetensors <data | shard -q -o chats
    train -q --init base/final.safetensors --batch 8 --steps 150 --lr 0.01 --dropout 0 --threads 1 chats
    awk -F '\t' 'NR > 1 && $8 != "" { if (!first) first = $8; last = $8 }
        END { print first, last; exit !(first > 3 && last < 0.2) }' run/log.tsv
    [[ $(printf '193?\n198!\n' | sample run/best.safetensors --chat --lines -t 0) == $'yes\nnay' ]]
    [[ $(echo '195?' | chat run/best.safetensors -t 0 2>notes) == yes ]]
}

@test "a base model continues plainly; tuned, it replies in ChatML and ends its replies" {
    printf a | tok --train 259 >bytes.json
    tune bytes.json
    grep -q 'using ChatML' notes
    echo 'the ki' | fails 0 'no chat template; using plain continuation' \
        chat base/final.safetensors -t 0 -n 9 >ours
    echo 'the ki' | sample base/final.safetensors --lines -t 0 -n 9 | cmp - ours
    fails 1 'has no chat template' sample base/final.safetensors --chat -p hi
}

@test "a vocabulary without ChatML is tuned on transcripts, with loss on each reply alone" {
    printf a | tok --train 259 | sed 's/<|im_/<|other_/g' >bytes.json
    tune bytes.json
    grep -q 'using a transcript' notes
    fails 1 "lacks ChatML's special tokens" chat run/best.safetensors --template chatml

    # The first step's loss on two conversations together is the mean of theirs apart.
    base=(base/final.safetensors --precision fp32)
    for row in 1 2; do
        sed -n "${row}p" data | tok -q --chat -v bytes.json | ckpt-eval "${base[@]}"
    done >apart
    [[ $(grep -c $'^tokens\t5$' apart) == 2 ]]
    head -n 2 data | tok -q --chat -v bytes.json | shard -q --val 0 -o two
    train -q -o step --init "${base[@]}" --batch 2 --steps 1 --dropout 0 two
    near "$(awk -F '\t' '$1 == 1 { print $6 }' step/log.tsv)" \
        "$(awk '$1 == "loss" { sum += $2 } END { print sum / 2 }' apart)" 0.0002
}

@test "on a terminal lines are edited and recalled, and the model sends no escape sequence" {
    sit_down greedy
    enter $'ix\x7f\x01h' $'\nhello\r\n'
    enter '?' $'\nagain\r\n'
    enter /reset $'\n'
    enter $'\x10\x10' $'\nwhat\r\n'
    enter /reset $'\n'
    enter x $'\na\\x1b[2J\\xc2\\x9bb\r\né\r\n'
    get_up
}

@test "a conversation is saved and loaded, and a command that fails loses nothing" {
    echo precious >other
    sit_down greedy
    enter /save 'nothing to save'
    enter hi hello
    enter '/save other' 'other: exists'
    enter '/load other' 'other:1: not valid JSON'
    enter '/save no/folder' 'cannot create'
    enter /nonsense 'no command'
    enter /save $'\n'
    enter /reset $'\n'
    enter $'//é\\' $'\n. '
    printf '\t"\r' >&"$keys"
    enter '/save two lines ' $'\n'
    enter '/load chat.json' $'\n'
    enter '?' $'\nagain\r\n'
    enter /save $'\n'
    enter /quit $'\n'
    wait "$seat"
    [[ $(<other) == precious ]]
    record user hi assistant hello user '?' assistant again | tok --chat | cmp - <(tok --chat chat.json)
    grep -qF '"content": "/é\n\t\""' 'two lines'
}

@test "/retry replaces the last reply, /system the system prompt, and /read adds files" {
    printf '\xef\xbb\xbfa\r\nb\r\n' | gzip >notes.gz
    echo hi >greeting
    echo >blank
    sit_down 'greedy -n 9'
    enter /retry 'no message to answer'
    enter /system 'no system prompt'
    enter '/read greeting' $'\n'
    enter '' $'\nhello\r\n'
    enter '/system F' $'\n'
    enter "/system $(printf %040d 0)" 'system prompt takes 50 tokens'
    enter /system $'\nF\r\n'
    enter /retry $'\nsalut\r\n'
    enter '/save first' $'\n'
    enter '/read greeting' $'\n'
    enter /reset $'\n'
    enter '/read notes.gz' $'\n'
    enter '/read absent' 'No such file'
    enter '/read blank' 'has no text'
    enter '/read keys' 'not a regular file'
    enter "/read $model" 'safetensors'
    enter '/read greeting' $'\n'
    enter '?' $'\n'
    enter '/save second' $'\n'
    get_up
    record system F user hi assistant salut | tok --chat | cmp - <(tok --chat first)
    grep -qF '"user", "content": "a\nb\n\nhi\n\n?"' second
}

@test "a pasted block is one message, and no command" {
    term=vt100 sit_down 'greedy -n 1'
    await $'\e[?2004h'
    enter $'\e[200~/quit\r\r\té\\\r\n\x01b\e[201~!' $'!\r\n'
    enter $'/system \e[200~c\nd\e[201~' $'d\r\n'
    enter $'\e[200~/save\e[201~' $'save\r\n'
    await '> ' && printf '\x04' >&"$keys"
    await $'\e[?2004l'
    wait "$seat"
    grep -qF '"c\nd"}, {"role": "user", "content": "/quit\n\n\té\\\n\u0001b!"}' chat.json
}

@test "on a terminal a reply has no limit; Ctrl-C stops it or a line, and not the program" {
    [[ $(echo go | greedy) =~ ^z{256}$ ]] # it would not end by itself
    sit_down "exec chat '$model' -t 0 --threads 1"
    enter go zzz
    for _ in {1..100}; do await zzz; done
    printf '\x03' >&"$keys"
    enter /save 'saved 2 turns'
    enter /reset begins
    await '> '
    printf 'junk' >&"$keys"
    await junk
    printf '\x03' >&"$keys"
    enter hi $'\nhello\r\n'
    get_up
    grep -q '"assistant", "content": "zzz' chat.json
}

@test "a signal at the prompt leaves the terminal as it was" {
    # shellcheck disable=SC2016
    sit_down 'stty -g >before; (echo $BASHPID >pid; exec chat "$model"); echo $? >status; stty -g >after'
    await '> '
    printf 'junk' >&"$keys"
    await junk
    kill -TERM "$(<pid)"
    wait "$seat"
    [[ $(<status) == 143 ]]
    cmp before after
}
