#!/usr/bin/env bats
# examples/gpt2-124m, with a tiny model on CPUs.

load ranks

recipe=$BATS_TEST_DIRNAME/../../examples/gpt2-124m
SMALL=(-q --device cpu --threads 1 --layers 1 --width 16 --heads 2 --context 8 --batch 4 --accumulate 2)

# make_recipe OPTIONS [ARGUMENT...]
make_recipe() {
    env -u MAKEFLAGS make -C "$recipe" BIN="$BUILD/bin" OUT="$PWD" CORPUS="$PWD/texts" GPUS=2 \
        TRAIN="${SMALL[*]} $1" "${@:2}"
}

@test "the Makefile resumes, does nothing twice, and keeps its run whatever changes" {
    rm -r shards
    mkdir texts
    prose 20000 | sed 's/.*/{"text": "&"}/' >texts/first.jsonl
    make_recipe '--steps 6 --stop-after 3'
    [[ $(note step run/last.safetensors) == 3 && ! -e run/final.safetensors ]]
    run -0 make_recipe '--steps 6'
    [[ $output != *'tok '* && $(note step run/final.safetensors) == 6 ]]
    make_recipe '--steps 6' --question

    before=$(snapshot run)
    touch texts/first.jsonl
    run -1 make_recipe '--steps 6' --question
    make_recipe '--steps 6'
    make_recipe '--steps 6' --question
    [[ $(snapshot run) == "$before" ]]

    run -2 make_recipe '--steps 6 --seed 2'
    [[ $output == *'cannot be resumed with seed = 2'* && $(snapshot run) == "$before" ]]
    make_recipe '--steps 8'
    [[ $(note step run/final.safetensors) == 8 ]]

    before=$(snapshot run)
    echo '{"text": "more"}' >texts/second.jsonl
    run -2 make_recipe '--steps 8'
    [[ $output == *'not the data that'* && $(snapshot run) == "$before" ]]
}

# Slurm is played by two scripts: srun is mpirun, and scontrol writes down what it is asked.
@test "the Slurm script queues again after SIGUSR1, and only then" {
    mkdir slurm
    # shellcheck disable=SC2016 # for the scripts to expand
    printf '%s\n' '#!/bin/sh' 'echo $$ >pid && shift 2 && exec mpirun -n 2 "$@"' >slurm/srun
    printf '%s\n' '#!/bin/sh' 'echo "$@" >>asked' >slurm/scontrol
    chmod +x slurm/*
    export PATH=$PWD/slurm:$PATH SLURM_JOB_ID=7 OUT=.
    timeout 100 "$recipe/train.sbatch" "${SMALL[@]}" --steps 1000000 3>&- &
    await has_rows run 2
    kill -USR1 "$(<pid)"
    wait $!
    "$recipe/train.sbatch" "${SMALL[@]}" --steps $(($(note step run/last.safetensors) + 2))
    run -2 "$recipe/train.sbatch" "${SMALL[@]}" --seed 2
    [[ $(<asked) == 'requeue 7' && -e run/final.safetensors ]]
}
