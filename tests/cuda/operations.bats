# The operation cases on the emulated GPU. With EXHAUSTIVE set, every test takes the whole list.

load emulated

# passes PROGRAM [OPTION...]: its cases pass, and there are some.
passes() {
    local status=0
    "$BUILD/tests/$1" --plugin "$LMPIPE_CUDA_PLUGIN" "${@:2}" >results || status=$?
    grep -v '^ok' results
    ((status == 0)) && grep -q '^ok' results
}

cases() {
    if [[ ${EXHAUSTIVE:-} ]]; then passes "$@"; else passes "$@" --quick; fi
}

@test "the operations are right with threads in forward order" {
    EMULATED_CUDA_ORDER=forward cases ops
}

@test "the operations are right with threads in reverse order" {
    EMULATED_CUDA_ORDER=reverse cases ops
}

@test "the operations are right with threads shuffled, and ldmatrix meets no bank conflict" {
    export EMULATED_CUDA_ORDER=shuffle
    if [[ $SANITIZE ]]; then cases ops; else passes ops; fi
    (($(counted matrix_loads) > 0))
    (($(counted bank_conflicts) == 0))
}

@test "GEMMs are right when cuBLASLt has no fused or batched algorithm" {
    EMULATED_CUDA_EPILOGUES=none cases ops --only linear
    EMULATED_CUDA_EPILOGUES=none cases ops --only classifier
    EMULATED_CUDA_EPILOGUES=none cases ops --only muon
}

@test "LMPIPE_CUDA_LOG gets each GEMM's algorithm, and each fallback" {
    LMPIPE_CUDA_LOG=fused passes ops --only linear --quick
    LMPIPE_CUDA_LOG=refused EMULATED_CUDA_EPILOGUES=none passes ops --only linear --quick
    grep -E '^gemm: M=[0-9]+ N=[0-9]+ K=[0-9]+ .*\+bias.*: algorithm .* split-K' fused
    run ! grep 'refused the epilogue' fused
    grep '^fallback: GEMM .* refused the epilogue' refused
    [[ ! $(sort refused | uniq -d) ]]
}

@test "a split-K count that does not divide K is passed over" {
    LMPIPE_CUDA_LOG=log passes ops --only 'linear(ALL_ONES'
    grep '^fallback: split-K 8 is passed over, .* K=8193$' log
    grep '^gemm: .* K=8193 .* split-K 3$' log
    grep '^gemm: .* K=4099 .* split-K 1$' log
}

@test "whole models match the oracle" {
    EMULATED_CUDA_ORDER=shuffle:2 cases model
}

# A barrier that can go unnoticed is either needless, or guards something that no case reaches.
is_missed() {
    # Without its barrier a kernel may go astray, which is no error of ours.
    local -x ASAN_OPTIONS=${ASAN_OPTIONS:-}:log_path=stderr UBSAN_OPTIONS=${UBSAN_OPTIONS:-}:log_path=stderr
    local order
    for order in forward reverse shuffle; do
        EMULATED_CUDA_SKIP_BARRIER=$1 EMULATED_CUDA_ORDER=$order \
            passes ops --quick >/dev/null 2>&1 || return 0
    done
    return 1
}

@test "the cases fail if any one barrier is removed" {
    passes ops --quick
    root=$BATS_TEST_DIRNAME/../..
    sites=$(cd "$root" && grep -nE '__sync(threads|warp)\(' cuda/*.cu* |
        grep -v 'for racecheck' | cut -d: -f1,2)
    [[ $sites ]]
    unnoticed=
    for site in $sites; do
        is_missed "$site" || unnoticed+=" $site"
    done
    echo "no case failed without$unnoticed"
    [[ ! $unnoticed ]]
}
