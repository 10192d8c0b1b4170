#!/usr/bin/env bash
# Checks the format of all sources, and runs clang-tidy, ruff, mypy, shellcheck and the checks of
# deploy/.
#
#   scripts/lint.sh
source "$(dirname "$0")/common.sh"
[[ ${1:-} =~ ^(-h|--help)$ ]] && print_usage && exit

cd "$root"
scripts/setup.sh samples test lint
tools=$cache/venv/bin
failed=()

# check NAME COMMAND... goes on after a failure, so that one run shows everything.
check() {
  say "$1"
  "${@:2}" || failed+=("$1")
}

list() { git ls-files --cached --others --exclude-standard -- "$@"; }
mapfile -t cpp < <(list '*.cpp' '*.hpp' '*.cu' '*.cuh')
mapfile -t typed_python < <(list '*.py' ':!test/')
mapfile -t shell < <(list '*.sh' .ci/run)

check clang-format clang-format-14 --dry-run --Werror "${cpp[@]}"
check "ruff check" "$tools/ruff" check .
check "ruff format" "$tools/ruff" format --check .
check mypy "$tools/mypy" "${typed_python[@]}"
check shellcheck shellcheck --external-sources --source-path=SCRIPTDIR "${shell[@]}"
check hadolint "$tools/hadolint" deploy/Dockerfile
check kubernetes-validate "$tools/kubernetes-validate" --strict deploy/kubernetes.yaml

# clang-tidy reads the compile commands, and the headers that protoc writes.
[[ -f build/release/compile_commands.json ]] || configure release
cmake --build --preset release --target saker_import
check clang-tidy "$tools/python" scripts/clang_tidy.py build/release "$cache/clang-tidy"

((${#failed[@]} == 0)) || die "Failed: ${failed[*]}"
