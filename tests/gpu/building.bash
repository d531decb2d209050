# The stages of tests/gpu/stage that find what the build needs, and build.
# shellcheck disable=SC2154 # tests/gpu/stage sets the variables

# The old kind of search path also serves the libraries that a carried one needs.
use_carried() {
    [[ -d $carried/include ]] || return 0
    export CPPFLAGS="-isystem $carried/include ${CPPFLAGS:-}"
    export LDFLAGS="-L$carried/lib -Wl,--disable-new-dtags,-rpath,$carried/lib ${LDFLAGS:-}"
}

# Prints the headers that the sources include, and the libraries that they link, if not found.
# shellcheck disable=SC2086 # flags are several words
missing_dependencies() {
    local library probe=$work/probe
    sed -n 's/^#include \(<.*>\).*/\1/p' lib/*/*.[ch] tools/*/*.[ch] | sort -u |
        grep -vE 'tensor/|intrin|neon' | sed 's/<\(.*\)>/#if !__has_include(&)\n"\1"\n#endif/' |
        "${CC:-cc}" ${CPPFLAGS:-} -E -P -x c - | tr -d '"'
    grep -h '^[A-Z_]*LDLIBS' lib/lib.mk tools/tools.mk | grep -o ' -l[^ ]*' | sort -u |
        while read -r library; do
            "${CC:-cc}" -x c - -o "$probe" -Wl,--no-as-needed ${LDFLAGS:-} "$library" \
                <<<'int main(void) {}' && "$probe" || echo "lib${library#-l}"
        done
}

# The folders in which pip puts NVIDIA's libraries for PyTorch.
wheel_folders() {
    "$python" -c 'import nvidia; print(*nvidia.__path__, sep="\n")' 2>/dev/null || true
}

# Sets NVCC, CUDA_HOME and, where the toolkit lacks those libraries, CUDA_LIBDIR and NCCL_HOME.
find_cuda() {
    local major folder library
    NVCC=$(command -v "${NVCC:-${CUDA_HOME:+$CUDA_HOME/bin/}nvcc}" || command -v /usr/local/cuda/bin/nvcc) ||
        fail "nvcc was not found; set CUDA_HOME to the CUDA Toolkit's folder"
    CUDA_HOME=${CUDA_HOME:-$(dirname "$(dirname "$(realpath "$NVCC")")")}
    major=$("$NVCC" --version | sed -n 's/.*release \([0-9]*\).*/\1/p')
    local places=("$CUDA_HOME"/lib{64,,/*-linux-gnu})
    while read -r folder; do
        places+=("$folder/cu$major/lib" "$folder/cublas/lib")
        [[ -f $CUDA_HOME/include/nccl.h || -f /usr/include/nccl.h || ! -f $folder/nccl/include/nccl.h ]] ||
            export NCCL_HOME=${NCCL_HOME-$folder/nccl}
    done < <(wheel_folders)
    for folder in "${places[@]}"; do
        library=$folder/libcublasLt.so.$major
        [[ ! -f $library || (! -f $CUDA_HOME/include/cublasLt.h && ! -f $folder/../include/cublasLt.h) ]] ||
            CUDA_LIBDIR=${CUDA_LIBDIR:-$folder}
    done
    [[ ${CUDA_LIBDIR:-} ]] ||
        fail "neither $CUDA_HOME nor the PyTorch of $python has cuBLASLt $major; set CUDA_LIBDIR or PYTHON"
    export NVCC CUDA_HOME CUDA_LIBDIR
}

stage_prerequisites() {
    local program missing remedy="run 'make carry-packages' where there is a network, and bring .carried/ along"
    for program in "${CC:-cc}" "${CXX:-g++}"; do
        command -v "$program" || fail "$program was not found"
    done
    use_carried
    missing=$({ command -v make >/dev/null || echo make; missing_dependencies; } | xargs)
    [[ ! $missing || -d $carried/include ]] || fail ".carried/ is needed and missing: $remedy; not found: $missing"
    [[ ! $missing ]] || fail ".carried/ is out of date or from a newer system: $remedy; not found: $missing"
    find_cuda
    [[ ${EMULATED:-} ]] || nvidia-smi -L | grep GPU || fail "nvidia-smi shows no GPU; EMULATED=1 rehearses without one"
    echo "cuBLASLt is in $CUDA_LIBDIR"
}

# Machine code for this GPU alone takes half the time. A later GPU compiles Hopper's PTX.
stage_build() {
    local capability
    use_carried
    find_cuda
    if [[ ! ${EMULATED:-} ]]; then
        capability=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader | sed -n '1s/\.//p') || true
        [[ $capability != @(8?|90) ]] || export CUDA_ARCHS=${CUDA_ARCHS:-$capability}
    fi
    make -s -k -j"$(nproc)" BUILD="${BUILD%/sanitize}" "$BUILD/$plugin" \
        "$BUILD"/tests/{gpu-device,ops,model,compare} \
        "$BUILD"/bin/{tok,shard,train,ckpt-eval,ckpt-convert,sample,chat}
    make -s -j"$(nproc)" BUILD="${BUILD%/sanitize}" gpu-links || echo "NCCL cannot be tested"
    echo "$BUILD/$plugin"
}

stage_machine() {
    [[ ! ${EMULATED:-} ]] || skip "there is only the emulator"
    nvidia-smi
    nvidia-smi --query-gpu=name,driver_version,memory.total --format=csv,noheader
}
