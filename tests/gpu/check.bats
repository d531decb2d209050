#!/usr/bin/env bats
# How `make check-gpu` copes with failures, with mocks for its stages and for the machine.
# shellcheck disable=SC2016 # mocks and make expand their own variables

load ../tools/helpers

HERE=$BATS_TEST_DIRNAME

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    export BUILD=$PWD/build REPORT=$PWD/report CARRIED=$PWD/carried PYTHON=$PWD/bin/python
    export PATH=$PWD/bin:$PATH CUDA_HOME=$PWD/cuda
    export TIME_LIMIT=54000
    unset EMULATED NVCC CUDA_LIBDIR NCCL_HOME
}

# mock PATH SCRIPT
mock() {
    mkdir -p "$(dirname "$1")"
    printf '#!/usr/bin/env bash\n%s\n' "$2" >"$1"
    chmod +x "$1"
}

# check CASES: runs the check with stages that pass, but for those cases of "$*".
check() {
    mock stage "case \"\$*\" in $1 esac; echo fine"
    STAGE=$PWD/stage "$HERE/check"
}

# A toolkit without cuBLASLt, and a PyTorch with it.
mock_machine() {
    mock cuda/bin/nvcc 'echo Cuda compilation tools, release 13.0, V13.0.88'
    mock bin/nvidia-smi 'case $1 in -L) echo GPU 0: mock ;; *) echo 9.0 ;; esac'
    mock bin/python "echo '$PWD/nvidia'"
    mkdir -p nvidia/cu13/{lib,include}
    touch nvidia/cu13/{lib/libcublasLt.so.13,include/cublasLt.h}
}

@test "it goes on after a failure, and lists algorithms and fallbacks" {
    run -1 check '
        device) echo "not ok - copies"; exit 1 ;;
        nccl) echo "no NCCL"; exit 77 ;;
        dpo) cp "$REPORT" "$REPORT-early" ;;
        "benchmark gpt2") printf "%s\n" "gemm: M=1: algorithm 66" "fallback: no graph" >"$LMPIPE_CUDA_LOG" ;;
        *all) exit 75 ;;'
    [[ $output == *'fallback in benchmark-gpt2: no graph'*'1 failed, 1 skipped, in'* ]]
    grep -E '^FAIL +device .* not ok - copies$' report-early
    grep -E '^skip +nccl .* no NCCL$' report
    grep -E '^partial +sanitizer memcheck bf16 all' report
    grep -A 1 'Slow fallbacks' report | grep -x 'benchmark-gpt2: no graph'
    grep -A 1 'cuBLASLt algorithms' report | grep -x 'benchmark-gpt2: M=1: algorithm 66'
}

@test "a build that hangs is ended at its time limit, and nothing else is tried" {
    TIME_LIMIT=1 run -1 check 'build) exec sleep 1000 ;;'
    grep '^TIMEOUT build' report
    grep '^the build failed' report
    run ! grep operations report
}

@test "an interrupted check ends its stages, and leaves a report" {
    mkfifo started
    mock stage "[[ \$1 != build ]] || { echo halfway; echo \$\$ >'$PWD/started'; exec sleep 1000; }"
    STAGE=$PWD/stage "$HERE/check" >/dev/null 3>&- &
    stage=$(<started)
    kill $!
    wait $! || [[ $? == 1 ]]
    grep '^interrupted' report
    grep -x halfway report
    timeout 60 tail -s 0.05 --pid "$stage" -f /dev/null
}

@test "missing packages are named before anything is built" {
    mock_machine
    mock bin/bare-cc '[[ $* != *-ljson-c* ]] && { [[ $* != *" -o "* ]] || cp /bin/true "$5"; }'
    CC=bare-cc run -1 "$HERE/check"
    [[ $output == *'.carried/ is needed and missing'*'make carry-packages'*'not found: libjson-c'* ]]
    run ! grep build.log report
    mkdir -p carried/include
    CC=bare-cc run -1 "$HERE/stage" prerequisites
    [[ $output == *'.carried/ is out of date'* ]]
}

@test "cuBLASLt is taken from the toolkit, or else from PyTorch, and only of nvcc's version" {
    mock_machine
    mock bin/make 'echo "$CUDA_LIBDIR for $CUDA_ARCHS"'
    run -0 "$HERE/stage" build
    [[ ${lines[0]} == "$PWD/nvidia/cu13/lib for 90" ]]
    cp -r nvidia/cu13/* cuda
    run -0 "$HERE/stage" build
    [[ ${lines[0]} == "$PWD/cuda/lib for 90" ]]
    mock cuda/bin/nvcc 'echo release 12.8'
    run -1 "$HERE/stage" build
    [[ $output == *'has cuBLASLt 12; set CUDA_LIBDIR'* ]]
}

@test "the sanitizer leaves cuBLASLt out, and its reports fail a stage even if the time runs out" {
    mock bin/compute-sanitizer 'echo "# $*"; echo ok 1; exit 124'
    run -75 "$HERE/stage" sanitizer memcheck bf16 all
    [[ $output == *'--tool memcheck'*'--kernel-name-exclude kns=nvjet'* ]]
    mock bin/compute-sanitizer 'exit 124'
    run -1 "$HERE/stage" sanitizer memcheck bf16 quick
    mock bin/compute-sanitizer 'echo ok 1; echo "========= Invalid __global__ read"; exit 124'
    run -1 "$HERE/stage" sanitizer memcheck bf16 all
}

@test "carry-packages fetches every library that the build needs" {
    packages=$(make -s -f "$HERE/../../.ci/deps.mk" --eval 'list: ; @echo $(PACKAGES)' MAKECMDGOALS= list)
    [[ $packages == *libjson-c-dev* ]]
    for package in $packages; do
        [[ $package != *-dev || $package == libc6-dev ]] || grep -w -- "$package" "$HERE/carry-packages"
    done
}
