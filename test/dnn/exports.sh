#!/usr/bin/env bash
# Checks that the library exports the public API alone, and links nothing that it should not.
set -euo pipefail

symbols=$(nm --dynamic --defined-only --demangle --format=just-symbols "$1")
grep --quiet '^saker::dnn::readNet(' <<<"$symbols"
grep --quiet '^saker::Engine::run(' <<<"$symbols"
engine='Engine::|ExecutionContext::|Tensor::|(copyAll|readTensor|setLogCallback|writeNpy|toString|toPrintable)[[(]'
tasks='(Predictor|Preprocessor|Image|Mask)::|((decode|read|write)Image|readClassNames|toJson|draw|[a-z]+Named)[[(]'
# AddressSanitizer exports a marker for each global.
public="^(((vtable|typeinfo|typeinfo name) for )?saker::(dnn::|$engine|$tasks)|__odr_asan)"
if grep --invert-match --extended-regexp "$public" <<<"$symbols"; then
  echo "These symbols are not of the public API."
  exit 1
fi
if readelf --dynamic "$1" | grep --perl-regexp 'NEEDED.*\[lib(cu|nv|saker|opencv_(?!core|imgproc|geometry))'; then
  echo "These libraries must not be linked."
  exit 1
fi
