# Has CPack make a .deb of each component of Install.cmake: saker, saker-dev and saker-cuda.

set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_CONTACT "The Saker project" CACHE STRING "The packages' Maintainer field")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libs)
# Whatever the packager's umask.
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(same_saker "saker (= ${PROJECT_VERSION})")

set(CPACK_DEBIAN_RUNTIME_PACKAGE_NAME saker)
set(CPACK_DEBIAN_RUNTIME_DESCRIPTION "The library with its CPU backend, the program and the manual.")
set(CPACK_DEBIAN_RUNTIME_PACKAGE_SHLIBDEPS ON)
# CPack could write the like of these, but would warn that the CUDA backend has no versioned name.
set(control ${PROJECT_BINARY_DIR}/package)
file(WRITE ${control}/shlibs "libsaker ${PROJECT_VERSION_MAJOR} ${same_saker}\n")
file(WRITE ${control}/triggers "activate-noawait ldconfig\n")
set(CPACK_DEBIAN_RUNTIME_PACKAGE_CONTROL_EXTRA ${control}/shlibs ${control}/triggers)

set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_NAME saker-dev)
set(CPACK_DEBIAN_DEVELOPMENT_DESCRIPTION
    "The headers, the stand-in for opencv_dnn, and the files for CMake and pkg-config.")
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_DEPENDS
    "${same_saker}, libopencv-core-dev, libopencv-imgproc-dev")

if(SAKER_HAS_CUDA)
  set(CPACK_DEBIAN_RUNTIME_PACKAGE_SUGGESTS saker-cuda)
  set(CPACK_DEBIAN_CUDA_PACKAGE_NAME saker-cuda)
  set(CPACK_DEBIAN_CUDA_DESCRIPTION
      "The CUDA backend. It needs NVIDIA's driver, CUDA ${CUDAToolkit_VERSION_MAJOR} and cuDNN 9.")
  # What it links besides CUDA, the library links too. NVIDIA's packages are only recommended,
  # since CUDA is as often installed by other means, which apt cannot see.
  set(CPACK_DEBIAN_CUDA_PACKAGE_DEPENDS ${same_saker})
  set(toolkit ${CUDAToolkit_VERSION_MAJOR}-${CUDAToolkit_VERSION_MINOR})
  set(CPACK_DEBIAN_CUDA_PACKAGE_RECOMMENDS "cuda-cudart-${toolkit}, cuda-nvrtc-${toolkit}, \
libcublas-${toolkit}, libcudnn9-cuda-${CUDAToolkit_VERSION_MAJOR}")
endif()

include(CPack)
