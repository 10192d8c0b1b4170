#!/usr/bin/env bash
# Writes the API reference to build/reference/index.html, from the public headers.
#
#   scripts/reference.sh
source "$(dirname "$0")/common.sh"
[[ ${1:-} =~ ^(-h|--help)$ ]] && print_usage && exit

cd "$root"
scripts/setup.sh reference
doxygen scripts/Doxyfile
say "Open build/reference/index.html"
