# Triton Inference Server with Saker's backend. From the repository's root:
#
#   docker build --file deploy/Dockerfile --tag saker-triton .
#   docker run --gpus all --publish 127.0.0.1:8000-8002:8000-8002 --volume "$PWD/models:/models:ro" saker-triton
#
# Saker needs a release with CUDA 12.8 or later. 25.08 has 13.0.
ARG TRITON_RELEASE=25.08

FROM nvcr.io/nvidia/tritonserver:${TRITON_RELEASE}-py3 AS build
WORKDIR /source
COPY . .
# hadolint ignore=DL3008
RUN scripts/setup.sh \
 && apt-get install --yes --no-install-recommends dpkg-dev file \
 && cmake -B /build -G Ninja -DCMAKE_INSTALL_PREFIX=/usr -DSAKER_WITH_CUDA=ON \
      -DSAKER_BUILD_TESTS=OFF -DSAKER_BUILD_SAMPLES=OFF -DSAKER_BUILD_PERF=OFF \
 && cmake --build /build \
 && cpack --config /build/CPackConfig.cmake

FROM nvcr.io/nvidia/tritonserver:${TRITON_RELEASE}-py3
# The packages name the libraries that they need. The image has CUDA, which they only recommend.
# hadolint ignore=DL3008
RUN --mount=type=bind,from=build,source=/build/packages,target=/packages \
    apt-get update \
 && apt-get install --yes --no-install-recommends /packages/saker_*.deb /packages/saker-cuda_*.deb \
 && rm -rf /var/lib/apt/lists/* \
 && ln --symbolic /usr/lib/*/triton/saker /opt/tritonserver/backends/ \
 && install --directory --owner 1000 /cache
ENV XDG_CACHE_HOME=/cache
USER 1000
EXPOSE 8000 8001 8002
CMD ["tritonserver", "--model-repository=/models", "--backend-config=default-max-batch-size=16"]
