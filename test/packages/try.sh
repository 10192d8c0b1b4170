#!/usr/bin/env bash
# Builds samples/consumer outside the checkout, against Saker as users get it, and has it detect
# objects in photos. The first two ways also build and run engine/. Nothing on the system is changed.
#
#   test/packages/try.sh BUILD_FOLDER WAY...
#
#   prefix         find_package, on an installation that has been moved
#   pkg-config     the compiler alone, on the same
#   without-cuda   in a root folder with no CUDA library, with and without libsaker_cuda.so
#   deb            CPack's packages, installed over a private view of the system; needs root
#   fetch-content  a whole build of the last commit; CONSUMER_OPTIONS has options for CMake
#
# The model and the photos come from SAKER_TEST_MODELS. Without them the status is 77, for "skipped".
source "$(dirname "$0")/../../scripts/common.sh"
(($# >= 2)) || { print_usage >&2 && exit 2; }

build=$(realpath "$1")
models=$(realpath --canonicalize-missing "${SAKER_TEST_MODELS:-$root/../shared/models}")
inputs=(yolox_nano/yolox_nano.onnx photos/astronaut.png photos/coffee.png)
work=$(mktemp --directory)
trap 'rm -rf "$work"' EXIT
cp -r "$root/samples/consumer" "$root/test/packages/engine" "$work"
cd "$work"

# Shows a command's output only if it fails.
quietly() { "$@" &>quiet.log || { cat quiet.log && die "Failed: $*"; }; }

setting() { sed -n "s/^$1:[A-Z]*=//p" "$build/CMakeCache.txt"; }
export CXX=${CXX:-$(setting CMAKE_CXX_COMPILER)}
libdir=$(setting CMAKE_INSTALL_LIBDIR)

has_models() { [[ -f $models/${inputs[0]} ]]; }

# expect_box PHOTO CLASS SCORE X1 Y1 X2 Y2, from ONNX Runtime with another resizing.
expect_box() {
  sed -n "s/.*$1: //p" found.txt | tr -cs '0-9.\n' ' ' | awk -v wanted="${*:2}" '
    function near(i, limit) { return ($i - want[i]) ^ 2 <= limit ^ 2 }
    BEGIN { split(wanted, want) }
    near(1, 0) && near(2, 0.05) && near(3, 8) && near(4, 8) && near(5, 8) && near(6, 8) { found = 1 }
    END { exit !found }' || die "Expected $*, found: $(cat found.txt)"
}

# check_detections COMMAND... leaves the program's log in log.txt.
check_detections() {
  "$@" missing.onnx missing.png 2>log.txt && die "A missing model was no error."
  grep --quiet missing.onnx log.txt || die "Expected an error about missing.onnx: $(cat log.txt)"
  has_models || return 0
  "$@" "${inputs[@]/#/$models/}" >found.txt 2>log.txt || die "Failed: $*: $(cat log.txt)"
  expect_box astronaut.png 0 0.93 11 20 368 507
  expect_box coffee.png 41 0.90 162 15 422 293
  sed "s|^$models/||" found.txt
}

# check_backend_loads SAKER_PROGRAM, after check_detections. A missing GPU is another reason.
check_backend_loads() {
  "$1" --version
  has_models && grep --quiet libsaker_cuda "$build/cmake_install.cmake" || return 0
  "$1" bench "$models/${inputs[0]}" --backend cuda --seconds 0.01 &>>log.txt || true
  ! grep 'the CUDA backend' log.txt || die "The installed CUDA backend was not loaded."
}

# By components, so that the manifest of a real installation stays.
install_and_move() {
  [[ -d prefix ]] && return
  for component in runtime development cuda; do
    quietly cmake --install "$build" --prefix "$work/first" --component $component
  done
  mv first prefix
}

# build_with_cmake FOLDER [CMAKE_OPTION...]
build_with_cmake() {
  quietly cmake -S consumer -B "$@"
  quietly cmake --build "$1" --target detect
}

# build_with_pkg_config ARGUMENT...
build_with_pkg_config() {
  local flags
  read -ra flags <<<"$(pkg-config --cflags --libs saker)"
  quietly "$CXX" -std=c++17 "$@" "${flags[@]}" -lopencv_imgcodecs
}

try_prefix() {
  install_and_move
  build_with_cmake with-prefix -DCMAKE_PREFIX_PATH="$work/prefix"
  check_detections with-prefix/detect
  check_backend_loads prefix/bin/saker
  quietly cmake -S engine -B engine-with-prefix -DCMAKE_PREFIX_PATH="$work/prefix"
  quietly cmake --build engine-with-prefix
  engine-with-prefix/engine
}

try_pkg_config() {
  install_and_move
  local -x PKG_CONFIG_PATH=$work/prefix/$libdir/pkgconfig
  local rpath
  rpath=-Wl,-rpath,$(pkg-config --variable=libdir saker)
  build_with_pkg_config consumer/detect.cpp "$rpath" -o with-pkg-config
  check_detections ./with-pkg-config
  build_with_pkg_config engine/engine.cpp "$rpath" -o engine-with-pkg-config
  ./engine-with-pkg-config
}

# expect_one_warning PATTERN, after check_detections.
expect_one_warning() {
  has_models || return 0
  [[ $(grep --count saker: log.txt) == 1 ]] && grep "WARN.*running on the CPU.*$1" log.txt && return
  die "Expected one warning, about $1: $(cat log.txt)"
}

# The root gets the program, what it links, and its inputs, each at the path that it has here.
try_without_cuda() {
  install_and_move
  build_with_cmake with-prefix -DCMAKE_PREFIX_PATH="$work/prefix"
  local program=$work/with-prefix/detect backend=$work/prefix/$libdir/libsaker_cuda.so files
  mapfile -t files < <(ldd "$program" | grep --only-matching '/[^ ]*')
  has_models && files+=("${inputs[@]/#/$models/}")
  mkdir bare
  cp --parents --dereference "$program" /etc/ld.so.cache "${files[@]}" bare
  ! find bare -name 'libcu[bd]*' -o -name 'libnv*' | grep . || die "The program links CUDA."

  check_detections unshare --map-root-user chroot bare "$program"
  expect_one_warning 'libsaker_cuda.so: cannot open'
  [[ -f $backend ]] || return 0
  cp --parents "$backend" bare
  check_detections unshare --map-root-user chroot bare "$program"
  expect_one_warning 'lib\(cu\|nv\)[A-Za-z]*.so.[0-9]*: cannot open'
}

try_deb() {
  ((EUID == 0)) || die "Installing packages needs root."
  quietly cpack --config "$build/CPackConfig.cmake" -B packages
  unshare --mount "$root/test/packages/try.sh" "$build" "overlaid:$work/packages"
}

# In a mount namespace: what dpkg writes goes to memory, and is gone afterwards.
try_overlaid() {
  [[ $(readlink /proc/self/ns/mnt) != "$(readlink /proc/$PPID/ns/mnt)" ]] || die "Use the way deb."
  local changes=$1/changes
  mkdir "$changes"
  mount --types tmpfs tmpfs "$changes"
  for folder in usr etc var; do
    mkdir "$changes/$folder"{,.work}
    mount --types overlay overlay "/$folder" \
      --options "lowerdir=/$folder,upperdir=$changes/$folder,workdir=$changes/$folder.work"
  done
  quietly dpkg --install "$1"/saker{,-dev}_*.deb
  build_with_pkg_config consumer/detect.cpp -o with-pkg-config
  check_detections ./with-pkg-config
  expect_one_warning 'libsaker_cuda.so: cannot open'

  quietly dpkg --install "$1"/*.deb
  dpkg-query --show --showformat '${Package}: ${Depends}\n' 'saker*'
  build_with_cmake with-deb
  check_detections with-deb/detect
  check_backend_loads /usr/bin/saker
  quietly dpkg --purge saker saker-dev saker-cuda
  ! find "$changes/usr" -iname '*saker*' | grep . || die "The packages left files behind."
}

try_fetch_content() {
  local options
  read -ra options <<<"${CONSUMER_OPTIONS:-}"
  build_with_cmake fetched -DSAKER_GIT_URL="file://$root" \
    -DSAKER_GIT_TAG="$(git -C "$root" rev-parse HEAD)" "${options[@]}"
  check_detections fetched/detect
  ! cmake --build fetched --target help | grep --extended-regexp 'test_|samples|package|saker$' ||
    die "The parent got more than the library."
}

for way in "${@:2}"; do
  case $way in
    prefix | pkg-config | without-cuda | deb | fetch-content) say "$way" && "try_${way//-/_}" ;;
    overlaid:*)
      try_overlaid "${way#*:}"
      exit
      ;;
    *) die "Expected prefix, pkg-config, without-cuda, deb or fetch-content, found '$way'." ;;
  esac
done
has_models || { say "The program builds and starts. Detection is skipped: no $models" && exit 77; }
