#!/usr/bin/env bash
# Builds the Python package as one wheel, which needs no library of the system's but glibc,
# libstdc++ and zlib. It has the GPU backend if CUDA is installed here, and none of CUDA's libraries.
#
#   scripts/wheel.sh [PIP_OPTION...]    as -Ccmake.define.SAKER_WITH_CUDA=ON
#
# The wheel lands in build/dist.
source "$(dirname "$0")/common.sh"
[[ ${1:-} =~ ^(-h|--help)$ ]] && print_usage && exit

"$root/scripts/setup.sh" python
tools=$cache/wheel-venv
pip_install "$tools" wheel
plain=$(mktemp -d)
trap 'rm -r "$plain"' EXIT

use_ccache
"$tools/bin/python" -m pip wheel --disable-pip-version-check --no-deps --wheel-dir "$plain" "$@" "$root"
PATH=$tools/bin:$PATH python "$root/scripts/repair_wheel.py" "$plain"/*.whl "$root/build/dist"
