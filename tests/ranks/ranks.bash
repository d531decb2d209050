# What the tests of several processes share.

load ../tools/train
load "${BASH_SOURCE[0]%/*}/open_mpi"

prepare() {
    [[ -e $BUILD/lib/lmpipe/mpi.so ]] || skip "built without Open MPI"
    command -v mpirun >/dev/null || skip "mpirun is not installed"
    cd "$BATS_TEST_TMPDIR" || return
    cp -r "$BATS_FILE_TMPDIR/shards" shards
    # Open MPI does not free all that it allocates, and its sessions must not meet.
    export ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0 OMPI_MCA_orte_tmpdir_base=$BATS_TEST_TMPDIR
}

setup() {
    prepare
}

# Seven examples and most buckets divide among neither two nor three, and the clipping always binds.
JOB=(-q --device cpu --precision fp32 --threads 1 --arch gpt2 --optimizer adamw --layers 2 --width 20 --heads 2 --context 16
    --batch 7 --dropout 0.1 --lr 0.01 --warmup 2 --clip 0.1 --eval-every 10)

# job PROCESSES RUN ARGUMENT...: with 0 there is no launcher.
job() {
    local launcher=(timeout 100 mpirun -n "$1")
    (($1 > 0)) || launcher=()
    "${launcher[@]}" train "${JOB[@]}" -o "${@:2}"
}

# same_curve A B [TOLERANCE]: the logs have the same steps and tokens, and rates, losses and norms
# that are close.
same_curve() {
    paste "$1/log.tsv" "$2/log.tsv" | awk -F'\t' -v tolerance="${3:-1e-4}" '
        NR == 1 { n = NF / 2 }
        NR > 1 {
            wrong = NF != 2 * n || $1 != $(n + 1) || $2 != $(n + 2)
            for (i = 5; i <= n; i++)
                wrong += ($i == "") != ($(i + n) == "") || ($i - $(i + n)) ^ 2 > tolerance ^ 2
            if (wrong) { print "differs: " $0; failed = 1 }
        }
        END { exit failed || NR < 3 }'
}

# refused STATUS PATTERN ARGUMENT...: mpirun ends so, and train says one line, which matches.
refused() {
    local status=0
    timeout 100 mpirun "${@:3}" >out 2>messages || status=$?
    cat messages
    [[ $status == "$1" && ! -s out && $(grep -c '^train:' messages) == 1 ]]
    grep -qE "^train: $2" messages
}
