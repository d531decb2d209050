#!/usr/bin/env bats
# sample --beam, with a decoder whose likeliest first token does not begin its likeliest text.

load helpers

# After ">", "a" has 6/10 but each of its six texts only 1/10; "b" has 3/10, and "cdefghij" 1/10.
setup_file() {
    export model=$BATS_FILE_TMPDIR/run/final.safetensors
    cd "$BATS_FILE_TMPDIR" || return
    awk 'BEGIN {
        split("au av aw ax ay az b b b cdefghij", texts)
        for (n = 0; n < 2000; n++)
            print ">" texts[(state = (state * 75 + 74) % 65537) % 10 + 1]
    }' | tok --split line | shard -q --val 0 |
        xargs train -q --layers 1 --width 32 --context 16 --batch 16 --steps 150 --lr 0.01 --threads 1
}

search() {
    sample "$model" --threads 1 --precision fp32 "$@"
}

@test "a beam finds the likeliest text where greedy choice does not" {
    [[ $(search -p '>' -t 0) == a? ]]
    [[ $(search -p '>' --beam 3 --length-penalty 0) == b ]]
}

@test "the length penalty decides between a short text and a long one" {
    [[ $(search -p '>' --beam 8 --length-penalty 0 --echo) == '>b' ]]
    [[ $(search -p '>' --beam 8) == cdefghij ]]
}

@test "a stop string ends a text within the search" {
    [[ $(search -p '>' --beam 3 --length-penalty 0 --stop a --ids) == 97 ]]
    [[ $(search -p '>c' --beam 3 --stop fg) == de ]]
}

@test "a beam of 1 is greedy, line by line and past a full context" {
    printf '%s\n' '>' '' '>cd' '>cdefghij>cdefghij' >prompts
    search -q --lines -n 40 --ignore-eot --ids -t 0 <prompts >greedy
    [[ $(wc -w <greedy) == 160 ]]
    search -q --lines -n 40 --ignore-eot --ids --beam 1 <prompts | cmp - greedy
}

@test "--logprobs gives those of the text that was found: log 3/10" {
    near "$(search -p '>' --beam 3 --length-penalty 0 --logprobs | cut -f 2)" -1.204 0.3
}

@test "options that mean nothing to a search are refused" {
    fails 2 'beam and --top-p' search -p a --beam 2 --top-p 0.5
    fails 2 'beam and --temperature' search -p a --beam 2 -t 1
    fails 2 'beam and --repeat-penalty' search -p a --beam 2 --repeat-penalty 2
    fails 2 'cannot be inf' search -p a --beam 2 -n inf
    fails 2 'only to --beam' search -p a --length-penalty 1
    fails 2 'beam.* 256' search -p a --beam 257
    fails 2 'beam.* 256' search -p a --beam 0
}
