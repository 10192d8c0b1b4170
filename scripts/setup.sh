#!/usr/bin/env bash
# Installs what is missing on Debian 12 or Ubuntu 24.04, as root or through sudo. It installs nothing
# of CUDA, which is optional.
#
#   scripts/setup.sh [--dry-run] [samples] [python] [triton] [test] [lint] [fuzz] [reference] [aarch64]
#
# With no word it installs what the library and the `saker` program need.
source "$(dirname "$0")/common.sh"

packages=(ca-certificates g++ cmake ninja-build python3-venv libopencv-core-dev libopencv-imgproc-dev
  libdnnl-dev libprotobuf-dev protobuf-compiler nlohmann-json3-dev libcli11-dev libgtest-dev
  libgmock-dev libbenchmark-dev zlib1g-dev libflatbuffers-dev flatbuffers-compiler
  libturbojpeg0-dev libpng-dev libexif-dev libyaml-cpp-dev)
requirements=()
unpacked=()
dry_run=false
for word in "$@"; do
  case $word in
    samples) packages+=(libopencv-imgcodecs-dev libopencv-videoio-dev) ;;
    python) packages+=(python3-dev) ;;
    triton) requirements+=(triton) ;;
    test)
      packages+=(ccache libopencv-dnn-dev locales pkgconf python3-dev)
      requirements+=(test triton)
      unpacked+=(nginx)
      ;;
    lint)
      # clang-format's versions disagree, so one is named; clang-tidy needs its own omp.h.
      packages+=(git clang-format-14 clang-tidy libomp-dev shellcheck)
      requirements+=(lint)
      ;;
    fuzz) packages+=(clang-19 libclang-rt-19-dev llvm-19) ;;
    reference) packages+=(doxygen) ;;
    aarch64) packages+=(g++-aarch64-linux-gnu qemu-user) ;;
    --dry-run) dry_run=true ;;
    -h | --help) print_usage && exit ;;
    *) print_usage >&2 && exit 2 ;;
  esac
done

# CMake fetches cudnn-frontend's headers with pip.
if { command -v nvcc || [[ -d /usr/local/cuda ]]; } >/dev/null && ! python3 -m pip -V &>/dev/null; then
  packages+=(python3-pip)
fi

is_installed() { [[ $(dpkg-query --show --showformat '${db:Status-Status}\n' "$1" 2>&1) == installed* ]]; }

# For a server, which installing would start on every address.
unpack_package() {
  local draft=$cache/$1.draft
  rm -rf "$draft" && mkdir -p "$draft"
  (cd "$draft" && apt-get download "$1" && dpkg-deb --extract ./*.deb files)
  mv "$draft/files" "$cache/$1" && rm -r "$draft"
}

install_packages() {
  local missing=() absent=() as_root=()
  for package in "${packages[@]}"; do is_installed "$package" || missing+=("$package"); done
  for package in "${unpacked[@]}"; do [[ -d $cache/$package ]] || absent+=("$package"); done
  ((${#missing[@]} + ${#absent[@]} > 0)) || return 0
  ((${#missing[@]} == 0)) || say "To install with apt-get: ${missing[*]}"
  ((${#absent[@]} == 0)) || say "To unpack in $cache: ${absent[*]}"
  $dry_run && return
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "Installing needs root or sudo."
    as_root=(sudo)
  fi
  "${as_root[@]}" apt-get update
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install --yes --no-install-recommends "${missing[@]}"
  for package in "${absent[@]}"; do unpack_package "$package"; done
}

if command -v apt-get >/dev/null; then
  install_packages
else
  say "This system has no apt-get. Going on in the hope that it has the like of: ${packages[*]}"
fi

for name in "${requirements[@]}"; do
  if $dry_run; then
    say "To install with pip, in $cache/venv: scripts/requirements/$name.txt"
  elif [[ $name == triton ]]; then
    pip_install "$cache/venv" triton --no-deps --no-compile --upgrade --target "$cache/venv/triton"
  else
    pip_install "$cache/venv" "$name"
  fi
done
