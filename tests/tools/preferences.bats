#!/usr/bin/env bats
# Preference data, through tok and shard.

load train

USER='{"role":"user","content":"Hi"}'

reply() {
    printf '{"role":"assistant","content":"%s"}' "$1"
}

# numbered COUNT: that many records, all different.
numbered() {
    seq "$1" | sed 's/.*/{"prompt":"&?","chosen":"yes &","rejected":"no &"}/'
}

# gives RECORD [OPTION...]: its tokens, and their roles, are those of the conversations in `wanted`.
gives() {
    tok --preferences "${@:2}" <<<"$1" | shard -q --val 0 -o ours >/dev/null
    tok --chat wanted | shard -q --val 0 -o theirs >/dev/null
    for file in theirs/*; do # a column's header has the version
        [[ $file == */manifest ]] || cmp -i 64 "$file" "ours/${file#*/}"
    done
}

@test "each layout gives the chosen conversation, then the rejected one" {
    { conversation Hi ' yes' && conversation Hi ' no'; } >wanted
    local yes no
    yes=$(reply ' yes') no=$(reply ' no')
    gives '{"prompt":"Hi","chosen":" yes","rejected":" no"}'
    gives '[{"instruction":"Hi","input":"","output":"x","rejected":" no","chosen":" yes"}]'
    gives "{\"prompt\":[$USER],\"chosen\":[$yes],\"rejected\":[$no]}"
    gives "{\"chosen\":[$USER,$yes],\"rejected\":[$USER,$no]}"
    gives "{\"prompt\":\"Hi\",\"chosen\":[$USER,$yes],\"rejected\":[$USER,$no]}"
    gives '{"system":"","question":"Hi","chosen":" yes","rejected":" no"}'
    gives '{"chosen":"Hi yes","rejected":"Hi no"}'
    gives '[{"conversations":[{"from":"human","value":"Hi"}],"chosen":{"from":"gpt","value":" yes"},
             "rejected":{"from":"gpt","value":" no"}}]'
    gives $'question,chosen,rejected\r\nHi," yes"," no"\r' --user '{question}' --records csv
}

@test "replies that both sides share are part of the prompt" {
    local start
    start="$USER,$(reply Hello),$USER"
    printf '{"prompt":[%s],"completion":"%s"}\n' "$start" yes "$start" no >wanted
    gives "{\"chosen\":[$start,$(reply yes)],\"rejected\":[$start,$(reply no)]}"
}

@test "a bad record is named, or skipped whole" {
    fails 1 'stdin:1: there is no "rejected"' tok --preferences --ids <<<'{"prompt":"a","chosen":"b"}'
    fails 1 'no "prompt"' tok --preferences --ids <<<'{"chosen":"a","rejected":"b"}'
    for start in '"prompt":null' '"input":"Hi"'; do
        fails 1 'no text under "prompt".*--user' tok --preferences --ids \
            <<<"{$start,\"chosen\":\"It is\",\"rejected\":\"It was\"}"
    done
    fails 1 'the same prompt' tok --preferences --ids \
        <<<"{\"chosen\":[$USER,$(reply a)],\"rejected\":[${USER/Hi/Ho},$(reply b)]}"
    fails 1 '"rejected" has no reply' tok --preferences --ids \
        <<<"{\"chosen\":[$USER,$(reply a)],\"rejected\":[$USER,$USER]}"
    { echo '{"prompt":"a","chosen":"b","rejected":[1]}' && numbered 2; } >records
    cmp <(tok --preferences --bad-records skip records) <(numbered 2 | tok --preferences)
    fails 2 'together' tok --preferences --chat --ids records
}

@test "shard keeps a pair together, however it splits" {
    numbered 25 | tok --preferences >stream
    for split in --val=0.1 --val=0.3 --by-hash; do
        shard -q $split <stream
        shard --cat --part val shards | tok -d | grep -oE '(yes|no) [0-9]+' | xargs -n 4 >held
        [[ -s held ]]
        awk '$1 != "yes" || $3 != "no" || $2 != $4 { exit 1 }' held
        shard --check shards
    done
    shard -q <stream
    shard --cat shards | cmp - stream
    shard --info shards | grep -x $'content\tpreferences'
    fails 1 'cannot be joined' shard < <(cat stream <(conversation a b | tok --chat))
}
