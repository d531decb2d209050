# What the suites that run DPO share.

# preferences COUNT: polite replies are chosen. Every eighth pair is a tie.
preferences() {
    seq "$1" | awk '{ printf "{\"prompt\":\"%d?\",\"chosen\":\"please %d\",\"rejected\":\"%s %d\"}\n",
                      $1, $1, $1 % 8 ? "no" : "please", $1 }'
}

# Makes `base`, a tiny model that has seen both kinds of reply, and the shards `liked`.
make_dpo_files() {
    preferences 40 | tok --preferences --template none | shard -q --val 0.25 -o liked >/dev/null
    preferences 40 | tok | train -q --device cpu --threads 1 --layers 1 --width 16 --heads 2 --ffn 24 \
        --context 16 --steps 20 -o pretrained - >/dev/null
    mv pretrained/final.safetensors base
}

# same_dpo_log A B TOLERANCE: in all columns but the times and the accuracies, which jump.
same_dpo_log() {
    paste <(cut -f 1,2,5-10,12 "$1/log.tsv") <(cut -f 1,2,5-10,12 "$2/log.tsv") | tee /dev/stderr |
        awk -F'\t' -v tolerance="$3" '
            NR > 1 { for (i = 1; i <= 9; i++)
                wrong += ($i == "") != ($(i + 9) == "") || ($i - $(i + 9)) ^ 2 > tolerance ^ 2 }
            END { exit wrong || NR < 4 }'
}
