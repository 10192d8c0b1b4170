#!/usr/bin/env bash
# Cross-compiles the op tests for 64-bit Arm on Debian 12, and runs them under qemu-user.
#
#   scripts/aarch64.sh [CMAKE_OPTION...]
#
# Debian's arm64 libraries are unpacked in the tools' cache, and the system's own stay as they are.
source "$(dirname "$0")/common.sh"
case ${1:-} in -h | --help) print_usage && exit ;; esac

sysroot=$cache/aarch64
libraries=(libc6-dev libgomp1 libopencv-core-dev libopencv-imgproc-dev libdnnl-dev libprotobuf-dev
  nlohmann-json3-dev libcli11-dev libgtest-dev libgmock-dev zlib1g-dev libflatbuffers-dev
  libturbojpeg0-dev libpng-dev libexif-dev libyaml-cpp-dev)

# apt gets a state of its own, in which the machine is an Arm one with nothing installed.
unpack_sysroot() {
  local draft=$sysroot.draft
  rm -rf "$draft" && mkdir -p "$draft"/{lists/partial,archives/partial} && touch "$draft/status"
  local apt=(apt-get --quiet -o APT::Architecture=arm64 -o APT::Architectures=arm64
    -o "Dir::State=$draft" -o "Dir::State::status=$draft/status" -o "Dir::Cache=$draft")
  "${apt[@]}" update
  "${apt[@]}" install --download-only --yes --no-install-recommends "${libraries[@]}"
  for package in "$draft"/archives/*.deb; do dpkg-deb --extract "$package" "$draft/files"; done

  # What installing would have done: links stay inside, and BLAS and LAPACK are chosen.
  find "$draft/files" -lname '/*' -print0 | while read -rd '' link; do
    ln -sfnr "$draft/files$(readlink "$link")" "$link"
  done
  (cd "$draft/files/usr/lib/aarch64-linux-gnu" && ln -s blas/libblas.so.3 lapack/liblapack.so.3 .)
  mv "$draft/files" "$sysroot" && rm -r "$draft"
}

cd "$root"
scripts/setup.sh test aarch64
[[ -d $sysroot ]] || unpack_sysroot
configure aarch64 -DSAKER_SYSROOT="$sysroot" "$@"
cmake --build --preset aarch64
ctest --preset aarch64
