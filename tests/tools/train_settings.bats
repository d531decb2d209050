#!/usr/bin/env bats
# train: flags, configuration files, presets and defaults.

load train

@test "the later wins among presets, files and flags" {
    printf 'layers = 2\nepochs = 3\n' >file
    [[ $(setting layers --layers 7 --preset nanogpt-cpu shards) == 4 ]]
    [[ $(setting layers --preset nanogpt-cpu -c file shards) == 2 ]]
    [[ $(setting layers -c file --layers 7 shards) == 7 ]]
    [[ $(setting '(steps|epochs|time)' --preset nanogpt-cpu -c file shards) == 3 ]]
    [[ $(setting '(steps|epochs|time)' -c file --time 9 shards) == 9 ]]
    [[ $(setting 'batch(-tokens)?' --preset nanogpt-cpu --batch-tokens 512 shards) == 512 ]]
    [[ $(setting tie --tie --no-tie shards) == false && $(setting tie --no-tie --tie shards) == true ]]
}

@test "one warning names the flags that a later preset or file overrides" {
    warnings() {
        { train --print-config "$@" shards >printed; } 2>&1
    }
    echo 'lr = 0.002' >file
    [[ $(warnings --time 5 --seed 3 --lr 0.5 --preset quick -c file) == \
        'train: warning: a later --preset or --config overrides time 5, lr 0.5; '*'after them' ]]
    [[ $(warnings --lr 6e-3 --preset quick -c file) == *'overrides lr 0.006;'* ]]
    [[ -z $(warnings --lr 2e-3 --layers 2 --preset quick -c file) ]]
    [[ -z $(warnings --steps 20 --lr 0.5 --preset quick --time 5 --lr 0.1) ]]
}

@test "the nanoGPT preset is that recipe's flags" {
    diff <(train --print-config --preset nanogpt-cpu --precision bf16 shards) \
        <(train --print-config --arch gpt2 --layers 4 --heads 4 --width 128 --context 64 --batch 12 \
            --steps 2000 --optimizer adamw --lr 1e-3 --min-lr 1e-4 --warmup 100 --beta2 0.99 \
            --weight-decay 0.1 --clip 1 --dropout 0 --precision bf16 shards)
}

@test "--print-config counts parameters, writes nothing, and is read back by -c" {
    train --print-config --preset nanogpt-cpu shards >printed
    # (259 + 64) w + 4 (12 w^2 + 13 w) + 2 w, with w = 128.
    grep -qx '# parameters: 834688' printed
    grep -qE '^# memory: [0-9]+ MB' printed
    train --print-config -c printed | diff - printed
    mkdir temporary
    prose 6000 | tok | TMPDIR=temporary train --print-config --preset nanogpt-cpu - >piped
    diff <(sed 1d printed) <(sed 1d piped)
    [[ ! -e run && -z $(ls -A temporary) ]]
}

@test "a run's config repeats the run, whatever its paths hold" {
    name=$' a #"\\x41\'=\t\n\r\e\xc2\x9b\xff\xc3\xa9 '
    mv shards "$name"
    tiny --steps 3 --dropout 0.1 --lr 0.0123456789012345 --val-data "$name" "$name"
    train -q -c run/config -o again
    same_run run again
    cmp run/config again/config
    run ! grep -q $'[\t\r\e]' run/config
}

@test "a file may have CRLF, a byte-order mark, comments and no last newline" {
    printf 'layers = 3\nlr = 0.002\ntie = true\n' >clean
    printf '\xef\xbb\xbf# mine\r\n\r\n  layers=3  \r\n\tlr\t=\t2e-3 # tried\r\ntie = "True" #' >saved
    diff <(train --print-config -c clean shards) <(train --print-config -c saved shards)
    [[ $(setting lr -c saved shards) == 0.002 ]]
}

@test "a mistake in a file is named by its line" {
    refused() {
        printf '# first\n%s\n' "$2" >file
        fails 2 "^train: file:2: $1" train -c file shards
    }
    refused "unknown setting 'layer'" 'layer = 2'
    refused "expected 'key = value'" 'layers 2'
    refused "layers: expected a whole number from 1 to 1024, not 'two'" 'layers = two'
    refused 'a line ends with a bare CR' $'# second\rlayers = 2'
    refused 'lr: the value is missing' 'lr = # none'
    refused 'data: the closing quote is missing' 'data = "a'
    refused 'data: expected .* after a backslash' $'data = "a\\'
    refused 'data: unexpected text' 'data = "a" b'
    refused '--force belongs on the command line' 'force = true'
    refused '--config belongs on the command line' 'config = file'
    yes '' | head -c 1100000 >file
    fails 2 'file: past 1 MiB' train -c file shards
    fails 1 'absent: No such file' train -c absent shards
}

@test "settings that make no sense are bad usage" {
    fails 2 'name a shard directory' train
    fails 2 'shards: is named twice' train shards shards
    fails 2 'a path is empty' train ''
    fails 2 "-o needs the name of a folder, not '-'" train -o - shards
    fails 2 '--epochs: cannot be used together with --steps' train --steps 1 --epochs 1 shards
    fails 2 'cannot be used together' train --batch 1 --batch-tokens 64 shards
    fails 2 'cannot be used together' train --resume --force shards
    fails 2 '--lr: expected a number' train --lr nan shards
    fails 2 '--dropout: expected a number from 0 to 0.99' train --dropout 1 shards
    fails 2 '--preset: expected quick, nanogpt-cpu' train --preset huge shards
    fails 2 'width of 30 cannot be shared among 4 heads' train --width 30 --heads 4 shards
    fails 2 '--min-lr 0.1 is above --lr 0.01' train --lr 0.01 --min-lr 0.1 shards
    fails 2 '--accumulate 5 is more parts' tiny --accumulate 5 shards
    fails 2 '--batch-tokens 8 is less than the context' train --batch-tokens 8 --context 9 shards
    fails 2 "no device 'gpu'" train --device gpu shards
    [[ ! -e run ]]
}

@test "the defaults do not depend on the threads or the precision" {
    choices() {
        train --print-config "$@" shards | grep -vE '^(threads|precision|# memory)'
    }
    diff <(choices --threads 1 --precision fp32) <(choices --threads 64 --precision bf16)
}

@test "--flops sizes the defaults as --time does, and is kept in the config" {
    choices() {
        train --print-config "$@" shards | grep -vE '^(flops|time|eval-tokens) '
    }
    diff <(choices) <(choices --flops 150e9)
    diff <(choices --time 1) <(choices --time 100 --flops 1.5e9)
    run -1 diff <(choices --time 100) <(choices --time 100 --flops 1.5e9)
    train --print-config --flops 2e13 shards >config
    [[ $(train --print-config -c config | sed -n 's/^flops = //p') == @(2e+13|20000000000000) ]]
    fails 2 'flops' train --flops 0 shards
}

@test "the presets have the parameters of the models that they name" {
    parameters() {
        train --print-config --preset "$1" shards | sed -n 's/^# parameters: //p'
    }
    # With GPT-2's vocabulary, each table has this many more rows, and so has a head's bias.
    more=$((50257 - 259))
    (($(parameters quadtrix-cpu) + more * (2 * 64 + 1) == 6684497))
    ((($(parameters quadtrix-gpu) + more * (2 * 96 + 1) + 5000) / 10000 == 1084))
    (($(parameters gpt2-124m) + more * 768 == 124439808))
}

@test "a new decoder gets Muon, whose rates follow --lr, and fine-tuning is gentler" {
    rates() {
        setting '(optimizer|lr|embed-lr|muon-lr)' --width 80 "$@" shards | xargs
    }
    [[ $(rates) == 'muon 0.01 0.1 0.03' ]]
    [[ $(rates --lr 0.005) == 'muon 0.005 0.05 0.015' ]]
    [[ $(rates --lr 0 --tie) == 'muon 0 0 0' ]]
    [[ $(rates --optimizer adamw) == 'adamw 0.005 0.005' ]]
    tiny --width 80 --steps 1 -o base shards
    [[ $(rates --init base/best.safetensors) == 'adamw 0.0005 0.0005' ]]
}

@test "dropout grows with the epochs" {
    [[ $(for epochs in 1 10 20 40; do setting dropout --epochs $epochs shards; done | xargs) == \
        '0 0.05 0.1 0.2' ]]
}

@test "heads that train chooses work with any width" {
    for width in 514 254 1 7 33 66; do
        train -q -o "run$width" --width $width --layers 1 --context 8 --batch 1 --steps 1 --eval-every 0 \
            --eval-tokens 8 shards
    done
}

@test "a new decoder starts from zero output projections, and unit weights keep their own rates" {
    recipe() {
        setting '(weight-init|muon-lr|cooldown|beta1)' "$@" shards | xargs
    }
    [[ $(recipe) == 'zero 0.03 1 0.8' ]]
    [[ $(recipe --weight-init unit) == 'unit 0.02 0.7 0.9' ]]
    [[ $(recipe --preset quick) == 'unit 0.025 0.7 0.8' ]]
    tiny --steps 1 shards
    near "$(column loss run)" 5.556828 1e-5 # ln 259: every logit is 0
}
