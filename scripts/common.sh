# shellcheck shell=bash disable=SC2034
# What the scripts share. They source this file.

set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# Outside the build folder, so that a clean build downloads nothing. cmake/Python.cmake looks here.
cache=${XDG_CACHE_HOME:-$HOME/.cache}/saker-tools

say() { printf '==> %s\n' "$*"; }

die() {
  printf '%s\n' "$*" >&2
  exit 1
}

# Prints the comment that opens the calling script.
print_usage() { sed -n '2,/^[^#]/s/^# \?//p' "$0"; }

# make_venv FOLDER
make_venv() {
  "$1/bin/python" -m pip --version &>/dev/null || python3 -m venv --clear "$1"
}

# pip_install VENV NAME [PIP_OPTION...] installs requirements/NAME.txt, unless it already has.
pip_install() {
  local venv=$1 list=$root/scripts/requirements/$2.txt stamp=$1/$2.installed
  shift 2
  make_venv "$venv" || return
  cmp -s "$list" "$stamp" && return
  say "Installing with pip, in $venv: $(grep -v '^[#-]' "$list" | xargs)"
  "$venv/bin/python" -m pip install --disable-pip-version-check "$@" -r "$list" && cp "$list" "$stamp"
}

# Has CMake compile through ccache if it is installed.
use_ccache() {
  if command -v ccache >/dev/null; then
    export CMAKE_CXX_COMPILER_LAUNCHER=ccache CMAKE_CUDA_COMPILER_LAUNCHER=ccache
    export CCACHE_BASEDIR=$root
  fi
}

# configure PRESET [CMAKE_OPTION...]
configure() {
  use_ccache
  (cd "$root" && cmake --preset "$@")
}
