#!/usr/bin/env bash
# Installs what is missing, builds everything and runs the tests. Those that need a GPU or a trained
# model skip, saying so, where there is none.
#
#   scripts/test.sh [CMAKE_OPTION...]
source "$(dirname "$0")/common.sh"
[[ ${1:-} =~ ^(-h|--help)$ ]] && print_usage && exit

cd "$root"
scripts/setup.sh samples test
configure release "$@"
cmake --build --preset release
ctest --preset release
