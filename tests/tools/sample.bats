#!/usr/bin/env bats
# sample, with a model that knows one short document by heart.

load helpers

document=$'one two\tthree\\\n\xf0\x9f\x98\x80 \e[2J four'

setup_file() {
    export model=$BATS_FILE_TMPDIR/run/best.safetensors
    cd "$BATS_FILE_TMPDIR" || return
    for _ in {1..100}; do printf '%s\n=\n' "$document"; done | tok --separator = | shard -q --val 0 |
        xargs train -q --layers 1 --width 32 --context 16 --batch 8 --steps 150 --threads 1 \
            --optimizer adamw --lr 0.01
    # What tok took for the document, with or without its last newline.
    printf '%s\n=\n' "$document" | tok --separator = | tok -d >document
}

greedy() {
    sample "$model" -t 0 "$@"
}

@test "it continues -p or stdin to the end of the text, past a full context" {
    greedy -p 'one t' | cmp - <(tail -c +6 "$BATS_FILE_TMPDIR/document")
    printf 'one t' | gzip | greedy --echo | cmp - "$BATS_FILE_TMPDIR/document"
}

@test "an empty prompt starts a document" {
    greedy </dev/null | cmp - "$BATS_FILE_TMPDIR/document"
}

@test "-n counts tokens, and half a character is not written" {
    [[ $(greedy -p one -n 4) == ' two' && $(greedy -p one -n 0 --echo) == one ]]
    [[ $(greedy -p $'three\\\n' -n 3 | wc -c) == 0 ]]
    [[ $(greedy -p $'three\\\n' -n 4) == $'\xf0\x9f\x98\x80' ]]
}

@test "--ignore-eot goes on, and -n inf ends quietly with its pipe" {
    greedy -p one -n inf --ignore-eot 2>errors | head -c 2000 >text || ended=${PIPESTATUS[*]}
    [[ $ended == '141 0' ]]
    [[ $(wc -c <text) == 2000 && $(grep -c '<|endoftext|>one two' text) -gt 40 && ! -s errors ]]
}

# keeps_its_memory BYTES OPTION...: while endless output gets that much longer.
keeps_its_memory() {
    [[ -z ${SANITIZE:-} ]] || skip "the sanitizer holds on to freed memory"
    mkfifo text
    sample "$model" -n inf --ignore-eot --ids --threads 1 "${@:2}" <&0 >text 3>&- &
    resident() { head -c "$1" >/dev/null && awk '$1 == "VmRSS:" { print $2 }' "/proc/$!/status"; }
    { resident 1000 && resident "$1"; } <text >kilobytes
    near "$(head -n 1 kilobytes)" "$(tail -n 1 kilobytes)" 64
    [[ $(wc -l <kilobytes) == 2 ]]
}

@test "-n inf takes no more memory after a thousand more contexts" {
    keeps_its_memory 150000 -p one </dev/null
}

# A line whose echo, as ids, is more than the 8 MiB of output that may wait.
long_line() {
    head -c 2200000 /dev/zero | tr '\0' o && echo ne
}

@test "lines behind an endless one take no more memory once enough of their output waits" {
    { yes one | head -n 31 && long_line; } >prompts
    keeps_its_memory 30000 --lines --echo <prompts
    fails 2 '-n cannot be inf' greedy --lines --logprobs -n inf <prompts
}

@test "lines that had to wait go on as if they had not" {
    { printf 'one\ntwo\n' && long_line && echo our; } >prompts
    hot() { sample "$model" --lines -t 3 -n 20 --seed 5 --ids --ignore-eot --precision fp32 "$@"; }
    hot --echo <prompts | cut -d ' ' -f 4-23 | sed 3d >waited
    printf 'one\ntwo\n\nour\n' | hot | sed 3d | cmp - waited
}

@test "the frequencies of 3000 lines' tokens fit the probabilities that --logprobs gives" {
    # At a temperature of 4 a token's chance is in proportion to the fourth root of its probability.
    yes t | head -n 3000 | sample "$model" --lines -n 1 -t 4 --top-k 6 --seed 1 --ids --logprobs \
        --ignore-eot --precision fp32 --threads 1 | awk '
        { seen[$1]++; weight[$1] = exp($2 / 4) }
        END {
            for (id in seen) { total += weight[id]; kinds++ }
            for (id in seen) { due = NR * weight[id] / total; sum += (seen[id] - due)^2 / due }
            print kinds, sum
            exit !(kinds == 6 && sum < 20.52) # 5 degrees of freedom, p = 0.001
        }'
}

@test "the earliest stop string ends it, and is left out" {
    [[ $(greedy -p one --stop four --stop $'o\tt' --stop twelve) == ' tw' ]]
    [[ $(greedy -p one --stop wo --ids) == '32 116 119 111' ]]
}

@test "prompts of 15, 16 and 17 tokens at a context of 16 get 40 more" {
    for size in 15 16 17; do
        head -c $size "$BATS_FILE_TMPDIR/document" | greedy -n 40 --ignore-eot --ids >ids 2>>errors
        [[ $(wc -w <ids) == 40 ]]
    done
    [[ $(<errors) == 'sample: warning: truncated 1 prompt longer than the context of 16 tokens' ]]
}

@test "a seed repeats a text, no seed does not, and --stats shows the one that was used" {
    hot() { sample "$model" -p one -t 100 -n 30 --ids --ignore-eot "$@"; }
    first=$(hot --stats 2>stats)
    [[ $(hot) != "$first" && $(hot --seed "$(awk '$1 == "seed" { print $2 }' stats)") == "$first" ]]
    grep -qx $'prompt_tokens\t3' stats
    grep -qx $'tokens\t30' stats
}

@test "each of the choices narrows a hot model to its best token" {
    for choice in --top-k=1 --top-p=0 --min-p=1; do
        [[ $(sample "$model" -p one -n 4 -t 100 $choice) == ' two' ]]
    done
    [[ $(greedy -p one -n 4 --repeat-penalty 100) != ' two' ]]
}

@test "--lines gives each prompt its own line, escaped and in order" {
    for _ in {1..50}; do printf 'one\r\nthree\n[2J fo\n'; done >prompts
    greedy --lines --stop ' '$'\e' --stop r <prompts >answers
    for _ in {1..50}; do printf '%s\n' ' two\tth' '\\\n'$'\xf0\x9f\x98\x80' u; done | cmp - answers
}

@test "a line's draws depend on its place, and not on its neighbours" {
    hot() { sample "$model" --lines -t 3 -n 20 --seed 5 --ids --precision fp32; }
    printf 'one\none\none\n' | hot >same
    printf 'one\ntwo three four\none\n\nfive\n' | hot >mixed
    [[ $(sort -u same | wc -l) == 3 && $(sed -n '1p;3p' same) == "$(sed -n '1p;3p' mixed)" ]]
}

@test "lines reuse what others have computed, and get the answers that they would alone" {
    printf '%s\n' 'one two' 'one t' 'two' 'one twX' >lines
    while IFS= read -r line; do greedy --lines -n 4 --logprobs <<<"$line"; done <lines >alone
    for _ in {1..50}; do cat lines; done | greedy --lines -n 4 --logprobs --stats >together 2>stats
    for _ in {1..50}; do cat alone; done | paste - together | awk -F '\t' '
        $1 != $3 || split($2, a, " ") != 4 || split($4, b, " ") != 4 { exit 1 }
        { for (i in a) if ((a[i] - b[i])^2 > 0.02^2) exit 1 }'
    # Of 1,100 tokens the first 32 lines have 176, and the others cost little more than their last.
    (($(awk '$1 == "prompt_tokens" { print $2 }' stats) <= 176 + 2 * 168))
}

@test "a line that waits in a pipe is answered" {
    coproc greedy --lines -n 4
    for _ in 1 2; do
        echo one >&"${COPROC[1]}"
        IFS= read -r -t 20 answer <&"${COPROC[0]}"
        [[ $answer == ' two' ]]
    done
    input=${COPROC[1]} pid=$COPROC_PID
    exec {input}>&-
    wait "$pid"
}

@test "a line that is too long is skipped in place, or ends the input" {
    printf 'one\n%020d\none\n' 0 >prompts
    [[ $(greedy --lines -n 4 --too-long skip <prompts) == $' two\n\n two' ]]
    fails 1 '^sample: stdin:2: 20 tokens do not fit the context of 16' \
        greedy --lines -n 4 --too-long error <prompts >answers
    [[ $(<answers) == ' two' ]]
}

@test "--logprobs agrees with eval, whatever the temperature" {
    sample "$model" -p one -n 5 -t 5 --top-k 1 --logprobs --precision fp32 >rows
    printf 'one two\t' | ckpt-eval "$model" --per-token --precision fp32 | tail -n 5 | cut -f 2- >scored
    diff <(cut -f 1,3 rows) <(cut -f 1,3 scored)
    paste rows scored | awk -F '\t' '($2 - $5)^2 > 1e-8 { exit 1 }'
    echo one | greedy --lines -n 2 --logprobs | grep -E $'^ t\t-0\\.[0-9]+ -0\\.[0-9]+$'
}

@test "--stream takes and gives a document for each prompt" {
    printf 'one\ntwo\n' | tok --split line | greedy --stream --echo -n 2 >stream
    cmp <(tok -d <stream) <(printf 'one t\ntwo\tt\n' | tok --split line | tok -d)
    fails 1 'stdin: a token stream, not text; use --stream' greedy <stream
    echo abc | tok --train chars >other.json
    echo abc | tok -v other.json >foreign
    fails 1 'stdin: made with another tokenizer' greedy --stream <foreign
}

@test "a terminal gets no escape sequence, and a last newline" {
    command -v script >/dev/null || skip "script(1) is not installed"
    script -qec "sample '$model' -t 0 -p one --stop our" /dev/null </dev/null >screen
    tail -n 1 screen | cmp - <(printf '\xf0\x9f\x98\x80 \\x1b[2J f\r\n')
}

@test "a long text that goes to a file shows its progress" {
    command -v script >/dev/null || skip "script(1) is not installed"
    script -qec "sample '$model' -p one -n inf --ignore-eot --threads 1 >text & echo \$! >pid; wait" \
        /dev/null </dev/null >screen 3>&- &
    # The line is due after a second, for most of which it need not compute.
    until [[ -s text && -s pid ]]; do kill -0 $!; sleep 0.05; done
    kill -STOP "$(<pid)" && sleep 1 && kill -CONT "$(<pid)"
    for _ in {1..200}; do [[ -s screen ]] || sleep 0.05; done
    kill "$(<pid)"
    wait $!
    grep -qE 'sample: [0-9]+ tokens, .* tokens/s' screen
}

@test "a signal ends endless text, after the statistics" {
    sample "$model" -p one -n inf --ignore-eot --stats >text 2>stats 3>&- &
    until [[ -s text ]]; do kill -0 $!; sleep 0.05; done
    kill -TERM $!
    wait $! || status=$?
    [[ $status == 143 ]]
    grep -q '^tokens_per_second' stats
}

@test "bad usage, a damaged checkpoint and a full disk each give one message" {
    fails 2 'name a checkpoint' sample
    fails 1 "run: .*a run's folder, so name a checkpoint" sample "$BATS_FILE_TMPDIR/run" -p one
    fails 2 'cannot come from stdin; name its file' sample - -p one <"$model"
    fails 2 'a prompt goes after -p' sample "$model" ROMEO
    fails 2 '^sample: -n: expected' greedy -n -1
    fails 2 '^sample: --top-p: expected' greedy --top-p 1.5
    fails 2 '--stop: the text is empty' greedy --stop ''
    fails 2 '--prompt and --lines cannot' greedy -p one --lines
    fails 2 "--context: 17 is longer than the model's 16" greedy -p one --context 17
    fails 1 'stdout: cannot write: No space' greedy -p one >/dev/full
    cp "$model" damaged
    damage damaged -5000
    fails 1 '^sample: damaged: ' sample damaged -p one
}
