#!/usr/bin/env bash
# Installs what is missing, builds Saker's backend and serves models from Triton Inference Server.
#
#   scripts/serve.sh [OPTION...] MODEL... [-- TRITON_OPTION...]
#
# A model is named after its file's stem, with _ for what a URL would escape. The .cfg, .prototxt or
# .pbtxt of the same stem belongs to it. A MODEL that is a folder is a model repository, which is
# served as it is.
#
#   --port N           HTTP is on N (8000), gRPC on N+1 and the metrics on N+2
#   --address ADDRESS  where they listen (127.0.0.1); Triton asks nobody for a password
#   --config FILE      the second file of the model before it, if its stem is another
#   --max-batch N      for the models whose requests can be batched (16)
#   --precision NAME   fp32, tf32, fp16, bf16, int8 or fp8
#   --predict          requests are JPEG or PNG files, and replies are what is in them, as JSON
#   --set NAME=VALUE   any parameter of docs/triton.md, for all models
#   --backends FOLDER  has saker/libtriton_saker.so, so that nothing is built or installed
#
# SAKER_TRITON may name a tritonserver program to use in place of the one that is downloaded.
source "$(dirname "$0")/common.sh"

port=8000 address=127.0.0.1 max_batch=16 backends='' name='' flags=()
declare -A weights=() descriptions=()

# add_file FILE [MODEL_NAME]
add_file() {
  local LC_ALL=C file base=${1##*/}
  [[ -f $1 ]] || die "There is no file '$1'."
  file=$(realpath --no-symlinks -- "$1")
  name=${2:-${base%.*}}
  name=${name//[^A-Za-z0-9._-]/_} # Triton does not decode the escapes in a URL
  [[ $name == [^.]* ]] || die "'$1' has no stem to name the model after."
  case ${base,,} in
    *.cfg | *.prototxt | *.pbtxt) local -n files=descriptions ;;
    *) local -n files=weights ;;
  esac
  [[ ${files[$name]:-$file} == "$file" ]] || die "'${files[$name]}' and '$file' would both be '$name'."
  files["$name"]=$file
}

while (($# > 0)); do
  case $1 in
    -h | --help) print_usage && exit ;;
    --) shift && break ;;
    --predict) flags+=("--backend-config=saker,predict=true") ;;
    --port | --address | --config | --max-batch | --precision | --set | --backends)
      (($# >= 2)) || die "$1 needs a value."
      case $1 in
        --port) port=$2 ;;
        --address) address=$2 ;;
        --config) add_file "$2" "${name:?"--config comes after its model."}" ;;
        --max-batch) max_batch=$2 ;;
        --precision) flags+=("--backend-config=saker,precision=$2") ;;
        --set) flags+=("--backend-config=saker,$2") ;;
        --backends) backends=$2 ;;
      esac
      shift
      ;;
    -*) die "Unknown option '$1'. Triton's own come after --." ;;
    *)
      if [[ -d $1 ]]; then flags+=("--model-repository=$1"); else add_file "$1"; fi
      has_models=true
      ;;
  esac
  shift
done
${has_models:-false} || { print_usage >&2 && exit 2; }
if ! [[ $port =~ ^[1-9][0-9]{0,4}$ ]] || ((port > 65533)); then
  die "Expected a port from 1 to 65533, found '$port'."
fi
[[ $max_batch =~ ^[0-9]+$ ]] || die "Expected a number for --max-batch, found '$max_batch'."
[[ -n $address ]] || die "--address is empty."

for pair in weights:cfg caffemodel:prototxt pb:pbtxt; do
  for name in "${!weights[@]}"; do
    file=${weights[$name]%."${pair%:*}"}.${pair#*:}
    [[ -n ${descriptions[$name]:-} || ! -f $file ]] || descriptions[$name]=$file
  done
  for name in "${!descriptions[@]}"; do
    file=${descriptions[$name]%."${pair#*:}"}.${pair%:*}
    [[ -n ${weights[$name]:-} || ! -f $file ]] || weights[$name]=$file
  done
done

if [[ -z $backends ]]; then
  if [[ -v SAKER_TRITON ]]; then "$root/scripts/setup.sh"; else "$root/scripts/setup.sh" triton; fi
  say "Building"
  configure release
  cmake --build "$root/build/release" --target triton_saker
  backends=$root/build/release/lib/triton
fi
server=${SAKER_TRITON:-$cache/venv/triton/pytriton/tritonserver/bin/tritonserver}
[[ -x $server ]] || die "There is no program '$server'. scripts/setup.sh triton installs one."

# It holds only links. The server keeps the lock, so that no second one changes them under it.
repository=$cache/repositories/${address//\//}-$port
mkdir -p "${repository%/*}"
exec {lock}>"$repository.lock"
flock --nonblock "$lock" || die "Another server is running on port $port."
rm -rf "$repository" && mkdir "$repository"
for name in "${!weights[@]}" "${!descriptions[@]}"; do
  mkdir -p "$repository/$name/1"
  echo 'backend: "saker"' >"$repository/$name/config.pbtxt"
  for file in "${weights[$name]:-}" "${descriptions[$name]:-}"; do
    [[ -z $file ]] || ln --symbolic --force --target-directory "$repository/$name/1" "$file"
  done
done

say "Starting Triton on $address: HTTP on $port, gRPC on $((port + 1)), metrics on $((port + 2))"
# A model that fails to load leaves the others running, and the server ready. Vertex AI's endpoint,
# which a variable can turn on, would listen on every address.
exec "$server" --model-repository="$repository" --backend-directory="$backends" \
  --backend-config="default-max-batch-size=$max_batch" \
  --http-address="$address" --http-port="$port" --grpc-address="$address" --grpc-port=$((port + 1)) \
  --metrics-address="$address" --metrics-port=$((port + 2)) --allow-vertex-ai=false \
  --exit-on-error=false --strict-readiness=false "${flags[@]}" "$@"
