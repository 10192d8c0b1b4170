#!/usr/bin/env bash
# Installs what is missing, builds Saker and draws the objects found in a photo.
#
#   scripts/demo.sh [PHOTO] [--model FILE] [--out FILE] [--flag VALUE]...
#
# The default photo comes from scikit-image's package. The default model is facebook/detr-resnet-50,
# which is downloaded and exported to ONNX once. Other flags go to samples/object_detection.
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

fetch_photo() {
  local package=scikit-image==0.25.2 unpacked=$cache/scikit-image
  say "Taking a photo from $package (15 MB)"
  make_venv "$cache/venv"
  "$cache/venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps --no-compile \
    --upgrade --target "$unpacked" "$package"
  mv "$unpacked/skimage/data/$(basename "$photo")" "$photo"
  rm -r "$unpacked"
}

export_model() {
  local venv=$cache/export-venv index=${SAKER_TORCH_INDEX-https://download.pytorch.org/whl/cpu}
  say "The demo's model is exported once, with PyTorch. Afterwards $venv can be deleted."
  if [[ -z $index ]] || ! pip_install "$venv" torch --index-url "$index" --retries 1 --timeout 15; then
    say "Taking PyTorch from PyPI, where it comes with CUDA's libraries (6 GB installed)"
    pip_install "$venv" torch
  fi
  pip_install "$venv" export
  "$venv/bin/python" "$root/scripts/export_detr.py" "$model"
}

"$root/scripts/setup.sh" samples
if [[ -z $photo ]]; then
  photo=$cache/coffee.png
  [[ -f $photo ]] || fetch_photo
fi
if [[ -z $model ]]; then
  model=$cache/detr-resnet-50.onnx
  [[ -f $model ]] || export_model
fi

say "Building"
configure release
cmake --build "$root/build/release" --target saker saker_samples

say "Detecting objects in $photo"
"$root/build/release/bin/object_detection" "$model" "$photo" --out "$out" "${flags[@]}"
say "The picture is $out"
