#!/usr/bin/env bash
# Compares `saker predict` with Ultralytics, which it installs with PyTorch (6 GB from PyPI).
#
#   scripts/against_ultralytics.sh [CASE...] [--backends cpu cuda]
source "$(dirname "$0")/common.sh"

[[ ${1-} != -h && ${1-} != --help ]] || { print_usage && exit; }
venv=$cache/ultralytics-venv
pip_install "$venv" ultralytics
configure release
cmake --build "$root/build/release" --target saker
cd "$root"
"$venv/bin/python" -B test/predictor/against_ultralytics.py build/ultralytics "$@"
