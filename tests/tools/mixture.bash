# What the suites that train on a mixture share.

# Makes the shards `short` and `long`, of conversations that all have one length in each. So the
# log's count of tokens tells how many were drawn from which. Both are small, and repeat in a run.
make_mixture_files() {
    local i
    for i in {10..39}; do conversation "$i" a; done | tok --chat --template none | shard -q --val 0.2 -o short >/dev/null
    for i in {10..59}; do conversation "$i" bcdef; done | tok --chat --template none | shard -q --val 0.2 -o long >/dev/null
}

# share_of_short RUN EXAMPLES: the fraction of those, in all of the run, that `short` gave.
share_of_short() {
    local name sizes=()
    for name in short long; do
        tiny --batch 1 --steps 1 --force -o single "$name" >/dev/null
        sizes+=("$(column tokens single)")
    done
    column tokens "$1" | awk -v n="$2" -v short="${sizes[0]}" -v long="${sizes[1]}" \
        'END { print (long - $1 / n) / (long - short) }'
}
