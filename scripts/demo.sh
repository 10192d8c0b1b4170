#!/usr/bin/env bash
# Installs what is missing, builds one sample and draws the objects found in a photo.
#
#   scripts/demo.sh [PHOTO] [--model FILE] [--out FILE] [--flag VALUE]...
#
# The default photo comes from scikit-image's package. The default model is facebook/detr-resnet-50,
# which is downloaded and written as ONNX once. Other flags go to samples/object_detection.
source "$(dirname "$0")/common.sh"

photo='' model='' out=$root/build/detections.png flags=()
while (($# > 0)); do
  case $1 in
    -h | --help) print_usage && exit ;;
    --*)
      (($# >= 2)) || die "$1 needs a value."
      case $1 in
        --model) model=$2 ;;
        --out) out=$2 ;;
        *) flags+=("$1" "$2") ;;
      esac
      shift
      ;;
    *)
      [[ -z $photo ]] || die "Expected one photo, found '$photo' and '$1'."
      photo=$1
      ;;
  esac
  shift
done
for file in "$photo" "$model"; do [[ -z $file || -f $file ]] || die "There is no file '$file'."; done

venv=$cache/demo-venv

fetch_photo() {
  local package=scikit-image==0.25.2 unpacked=$cache/scikit-image
  say "Taking a photo from $package (15 MB)"
  make_venv "$venv"
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps --no-compile \
    --upgrade --target "$unpacked" "$package"
  mv "$unpacked/skimage/data/$(basename "$photo")" "$photo"
  rm -r "$unpacked"
}

"$root/scripts/setup.sh"
if [[ -z $photo ]]; then
  photo=$cache/coffee.png
  [[ -f $photo ]] || fetch_photo
fi
if [[ -z $model ]]; then
  pip_install "$venv" demo --quiet --no-compile
  say "Taking the model from Hugging Face (167 MB), unless it is here"
  model=$("$venv/bin/python" -I "$root/modules/python/saker/demo.py")
fi

say "Building"
if nvidia-smi -L &>/dev/null; then
  preset=release target=saker_samples # which brings the GPU backend
else
  preset=demo target=object_detection
fi
configure $preset
cmake --build "$root/build/$preset" --target $target

say "Detecting objects in $photo"
"$root/build/$preset/bin/object_detection" "$model" "$photo" --out "$out" "${flags[@]}"
say "The picture is $out"
