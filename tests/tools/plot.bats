#!/usr/bin/env bats
# train-plot.

load helpers

# Four steps of 100 tokens in 50 ms each. The best validation is the first.
write_run() {
    mkdir -- "$1"
    tr , '\t' >"$1/log.tsv" <<END
step,tokens,seconds,step_ms,lr,loss,grad_norm,val_loss,train_eval_loss
1,100,0.5,50,0.1,4,2,,
2,200,1,50,0.1,3,1.5,2.5,2.25
3,300,1.5,50,0.1,2,1,,
4,400,2,50,0.1,1,0.5,2.75,1.25
END
}

key_numbers() {
    train-plot --table "$@" | tail -n +2 | cut -f 2-11 | tr '\t' ' '
}

EXPECTED='4 400 2 2.5 2.75 2.5 2 1.5 2000 50'

@test "the table has each run's totals, best validation, gap and speed" {
    write_run a
    [[ $(key_numbers a) == "$EXPECTED" ]]
    [[ $(gzip -c a/log.tsv | key_numbers - a/log.tsv) == "$EXPECTED"$'\n'"$EXPECTED" ]]
}

@test "a log that a spreadsheet saved gives the same numbers" {
    write_run a
    { printf '\xef\xbb\xbf' && sed 's/$/\r/; 2G' a/log.tsv; } >windows
    tr '\t.' ';,' <a/log.tsv >european
    sed 's/\t/","/g; s/.*/"&"/' a/log.tsv | head -c -1 >quoted
    for log in windows european quoted; do
        [[ $(key_numbers "$log") == "$EXPECTED" ]]
    done
}

@test "a run in progress is drawn up to its last whole row" {
    write_run a
    printf '5\t500\t2.' >>a/log.tsv
    [[ $(key_numbers a) == "$EXPECTED" ]]
    mkdir new
    head -1 a/log.tsv >new/log.tsv
    train-plot new a -o both.svg 2>said
    grep -q 'new: no steps to draw yet' said
}

@test "a real run gives every chart, as PNG, as SVG and in the terminal" {
    prose 3000 | tok | shard |
        xargs train --layers 1 --width 16 --context 8 --batch 2 --steps 12 --eval-every 4
    [[ $(train-plot run -o run.png) == run.png && $(head -c 4 run.png | tail -c 3) == PNG ]]
    train-plot run -o run.svg
    train-plot run --charts all >run.txt
    for picture in run.svg run.txt; do
        [[ $(grep -cE 'Loss by|gap<|gap  |Change in|Gradient norm|Learning|per second|per step' "$picture") -ge 9 ]]
        run ! grep -q 'not measured' "$picture"
    done
    grep -q '^ *steps tokens' run.txt
}

@test "smoothed throughput is tokens over time, however uneven the steps" {
    # 100 tokens in 10 ms and 100 in 90 are 2000 a second.
    { echo step,loss,tokens,step_ms && seq 400 | awk '{ print $1 ",1," 100 * $1 "," 10 + $1 % 2 * 80 }'; } >log
    mkdir bin
    printf '#!/bin/sh\ncat /dev/stdin >script && exec %s "$@"\n' "$(command -v gnuplot)" >bin/gnuplot
    chmod +x bin/gnuplot
    PATH=$PWD/bin:$PATH train-plot --charts throughput log
    near "$(awk '$1 == 200 && NF == 3 { print $2 }' script)" 2 0.05 # the axis counts thousands
}

@test "in a terminal the axis does not hide the best validation" {
    printf '%s\n' step,loss,val_loss 1,6, 2,3,3 3,2.5,2.01 4,2.5,2.5 >log
    train-plot log | grep -v best | grep -F '*'
}

@test "the table ends with the parameters and the settings that differ, which stay text" {
    # shellcheck disable=SC2016
    local odd='a`>ran`'\''"b'
    prose 3000 | tok | shard -o shards
    cp -r shards "$odd"
    set -- -q --layers 1 --width 16 --heads 2 --ffn 8 --context 8 --batch 2 --steps 2
    train "$@" -o plain shards
    train "$@" -o changed --activation relu2 "$odd"
    train-plot --table plain changed plain/log.tsv | cut -f 12- >table
    # Two tables of 259 w, attention's 4 w^2, three norms, and an MLP of 3 or 2 times 8 w.
    diff table <(printf '%s\t%s\t%s\n' parameters data activation 9744 shards swiglu \
        9616 "$(sed -n 's/^data = //p' changed/config | sed 's/\\/&&/g')" relu2 '' '' '')
    train-plot plain changed -o both.svg
    grep -q relu2 both.svg
    [[ ! -e ran ]]
    [[ $(train-plot plain changed | wc -L) -le 80 ]]
}

@test "runs with different vocabularies get a warning, even if the sizes are equal" {
    prose 3000 >text
    for word in ab cd; do
        printf %s $word$word | tok -q --train 260 >$word.json
        tok -v $word.json text | shard -q -o $word.shards
        train -q --threads 1 --layers 1 --width 16 --context 8 --batch 2 --steps 1 -o $word $word.shards
    done
    fails 0 'warning: ab and cd have different vocabularies .260 and 260 tokens' train-plot --table ab/log.tsv ab cd cd
    train-plot --table ab ab cd/log.tsv 2>said
    [[ ! -s said ]]
}

@test "each block of a wrapped table names the runs on a terminal, and only the last in a pipe" {
    command -v script >/dev/null || skip "script(1) is not installed"
    write_run a
    paste a/log.tsv <(printf '%s\n' val_loss:a-source-with-a-long-name 4 3 2 1) >first
    cp first second
    script -qec 'stty cols 80 rows 24 && train-plot first second' /dev/null </dev/null | tr -d '\r' >screen
    [[ $(grep -c '^a .*  first$' screen) == 2 && $(grep -c '^b .*  second$' screen) == 2 ]]
    [[ $(wc -L <screen) -le 80 ]]
    train-plot first second >piped
    [[ $(grep -c '^a ' piped) == 2 && $(grep -c '^a .*  first$' piped) == 1 ]]
}

@test "columns that train-plot does not know are passed over" {
    write_run a
    sed -i '1s/$/\ta, b\tc"d/; 1!s/$/\t9\t/' a/log.tsv
    [[ $(key_numbers a) == "$EXPECTED" ]]
}

@test "each source has a column and a chart, in whichever runs have it, and its name stays text" {
    # shellcheck disable=SC2016
    local odd='val_loss:"a, `>ran` <\"'\''"'
    write_run a
    write_run b
    paste a/log.tsv <(printf '%s\t%s\n' val_loss:books "$odd" '' '' 7 8 '' '' 5 6) >mixed
    # With no validation split, --also-val fills its own column alone.
    paste <(cut -f 1-7 b/log.tsv) <(printf '%s\n' "$odd" 9 8 7 3) >other
    diff <(train-plot --table mixed other a | cut -f 13-) \
        <(printf '%s\t%s\n' val_loss:books "${odd//\\/\\\\}" 5 6 '' 3 '' '')
    train-plot mixed other -o all.svg
    [[ $(grep -c 'Validation loss on' all.svg) == 2 && ! -e ran ]]
    train-plot other other --charts loss,sources >chart
    # shellcheck disable=SC2016
    grep -F 'Validation loss on "a, `>ran` <' chart
    run ! grep -q 'not measured' chart
    train-plot a --charts sources | grep 'not measured'
}

# falling FINAL: a log whose loss falls steeply from about 9, and ends near FINAL.
falling() {
    echo step,loss,seconds
    seq 200 | awk -v final="$1" '{ print $1 "," final + 7 / $1 "," $1 * final * final / 2 }'
}

@test "several runs get an axis that tells them apart, unless --from is given, and one time unit" {
    falling 1.7 >one
    falling 1.8 >two
    falling 1.8 >same
    top_tick() {
        train-plot "$@" | grep -m 1 -oE '^ *[0-9.]+ [+|]' | tr -d ' +|'
    }
    near "$(top_tick one two)" 2 0.3
    near "$(top_tick --from 0 one two)" 9 1
    # A run that coincides with a later one is still seen.
    train-plot one two same | grep -F '|' >chart
    for letter in a b c; do
        (($(grep -o $letter chart | wc -l) > 10))
    done
    # 289 and 324 seconds.
    train-plot one two --charts time -o time.svg
    [[ $(grep -oE '>[0-9.:]+(s|min|h)?<' time.svg | grep -E '[a-z:]' | tr -d '0-9.<>' | sort -u) == min ]]
    grep -q '>4.8min<' time.svg
}

@test "a run's name stays text" {
    # shellcheck disable=SC2016
    local name=$'`>ran`";system(">ran")#\'@a<b>&_^{\e[2J\nz'
    write_run "$name"
    train-plot "$name" -o name.svg
    train-plot "$name" -o name.png
    train-plot "$name" >name.txt
    [[ ! -e ran ]]
    # shellcheck disable=SC2016
    grep -qF 'ran`";system("&#x3e;ran")#'\''@a&lt;b&#x3e;&#x26;_^{\x1b[2J\nz' name.svg
    grep -qF '<b>&_^{\x1b[2J\nz' name.txt
}

@test "a bad log is named by line, and an earlier picture is kept" {
    write_run a
    echo old >a.svg
    sed '3s/\t3\t/\tthree\t/' a/log.tsv >word
    fails 1 "^train-plot: word:3: loss is 'three'" train-plot word -o a.svg
    sed '4p' a/log.tsv >twice
    fails 1 '^train-plot: twice:5: step 3 follows step 3' train-plot twice -o a.svg
    prose 100 >text
    fails 1 'is this a log.tsv' train-plot text -o a.svg
    fails 1 'gnuplot is not on PATH' env PATH="$BUILD/bin" train-plot a -o a.svg
    fails 2 'ends in .png or .svg' train-plot a -o a.pdf
    fails 2 "no chart is named 'los'" train-plot a --charts lr,los
    [[ $(<a.svg) == old ]]
}

@test "Bash completes a tool's options, and the words that an option takes" {
    # shellcheck source=/dev/null
    source "$BATS_TEST_DIRNAME/../../tools/completion.bash"
    offered() {
        trap - ERR # compgen fails when nothing matches
        _lmpipe "$@"
        echo "${COMPREPLY[*]}"
    }
    [[ $(offered train --eval- train) == '--eval-every --eval-tokens' ]]
    [[ $(offered train-plot --ta run) == --table ]]
    [[ $(offered train ll --arch) == llama ]]
    [[ $(offered ckpt-convert '' --dtype) == 'f32 f16 bf16 q8_0 q4_0' ]]
    [[ -z $(offered train '' --output) ]]
}
