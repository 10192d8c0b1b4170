# Sets SAKER_CUDNN_FRONTEND_INCLUDE. Unless the headers are installed, they are taken from NVIDIA's
# wheel, which pip downloads into the build folder.

set(frontend_version 1.23.0)
set(frontend_folder ${PROJECT_BINARY_DIR}/cudnn-frontend-${frontend_version})
macro(saker_find_cudnn_frontend)
  find_path(SAKER_CUDNN_FRONTEND_INCLUDE cudnn_frontend.h HINTS ${frontend_folder}/include)
endmacro()

saker_find_cudnn_frontend()
if(NOT SAKER_CUDNN_FRONTEND_INCLUDE)
  message(STATUS "Downloading nvidia-cudnn-frontend ${frontend_version} with pip")
  execute_process(COMMAND python3 -m pip download --quiet --disable-pip-version-check --no-deps
                          --only-binary=:all: --python-version 3.12 --dest ${frontend_folder}
                          nvidia-cudnn-frontend==${frontend_version})
  file(GLOB frontend_wheel ${frontend_folder}/*.whl)
  if(frontend_wheel)
    file(ARCHIVE_EXTRACT INPUT ${frontend_wheel} DESTINATION ${frontend_folder} PATTERNS include/*)
    saker_find_cudnn_frontend()
  endif()
endif()
