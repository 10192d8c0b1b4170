#!/usr/bin/env bash
# Builds the libFuzzer targets and runs them in turn, each for SECONDS (600) or until it finds a fault.
#
#   scripts/fuzz.sh [SECONDS [READER...]]
#
# READER is onnx, tensorflow, text_graph, tflite, darknet, caffe, engine, npy or cache. Corpora,
# logs and findings are kept in build/fuzz/runs/READER. CXX names the Clang to use, which must be 16 or later.
#
# The tests' files are the seeds. A model is planned for the CPU and for CUDA, and run on the CPU if it
# is small. A failure of the compiler's own checks is a fault too. To keep runs short, this build has a
# 1024th of the limits on work, and no memory for a tensor over 4 MiB.
source "$(dirname "$0")/common.sh"
[[ ${1:-} =~ ^(-h|--help)$ ]] && print_usage && exit

cd "$root"
seconds=${1:-600}
readers=("${@:2}")
((${#readers[@]} > 0)) || readers=(onnx tensorflow text_graph tflite darknet caffe engine npy cache)
build=build/fuzz

[[ -n ${CXX:-} ]] || scripts/setup.sh fuzz
scripts/setup.sh test
export CXX=${CXX:-clang++-19}
configure fuzz
cmake --build --preset fuzz

if [[ ! -d $build/seeds ]]; then
  say "Making seeds of the tests' files"
  ctest --test-dir $build --output-on-failure --tests-regex '^(op_cases|import_files)$'
  onnx=$("${SAKER_PYTHON:-$cache/venv/bin/python}" -c 'import onnx; print(onnx.__path__[0])')
  $build/bin/make_fuzz_seeds $build/seeds $build/{op_cases,import_files,test/formats/recorded} \
    "$onnx/backend/test/data/node"
fi

export OMP_NUM_THREADS=1 OPENCV_FOR_THREADS_NUM=1 OPENCV_LOG_LEVEL=SILENT
export UBSAN_OPTIONS=print_stacktrace=1 ASAN_OPTIONS=allocator_may_return_null=1
failed=()
for reader in "${readers[@]}"; do
  run=$build/runs/$reader
  mkdir -p "$run/corpus"
  say "Fuzzing $reader for $seconds s"
  "$build/bin/fuzz_$reader" "$run/corpus" "$build/seeds/$reader" -artifact_prefix="$run/" \
    -max_total_time="$seconds" -max_len=16384 -timeout=20 -malloc_limit_mb=512 -entropic=0 \
    >"$run/log" 2>&1 || failed+=("$run/log")
  grep -E '^(Done|SUMMARY)|Test unit written' "$run/log" || tail "$run/log"
done
((${#failed[@]} == 0)) || die "Faults are described in: ${failed[*]}"
