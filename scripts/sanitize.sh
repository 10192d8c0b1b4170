#!/usr/bin/env bash
# Runs the CPU tests under AddressSanitizer and UndefinedBehaviorSanitizer, or with `threads` those of
# the API, the plan cache and the CPU's loops under ThreadSanitizer.
#
#   scripts/sanitize.sh [threads]
#
# ThreadSanitizer needs OpenCV 4.5.2 or later, and leaves out the CUDA backend. It sees no race inside
# libraries such as oneDNN; test/thread_sanitizer/hooks tells it how they order their threads.
source "$(dirname "$0")/common.sh"
preset=${1:-sanitize}
case $preset in
  sanitize | threads) ;;
  -h | --help) print_usage && exit ;;
  *) print_usage >&2 && exit 2 ;;
esac

cd "$root"
scripts/setup.sh samples test
configure "$preset"
cmake --build --preset "$preset"
ctest --preset "$preset"
