# What `cmake --install` copies, in the components runtime, development and cuda. The installed
# files name each other by relative paths, so the prefix can be chosen late and moved afterwards.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# saker_install(TARGET FOLDER [OPTION...]) installs a target that finds Saker's libraries from
# FOLDER, and those outside the system's folders where the build found them.
function(saker_install target folder)
  cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR BASE_DIRECTORY ${folder} OUTPUT_VARIABLE path)
  set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH $ORIGIN/${path})
  # To rewrite the path later, CMake would pad it with empty entries, which mean the current folder.
  set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON
                                             BUILD_WITH_INSTALL_RPATH ON)
  install(TARGETS ${target} ${ARGN})
endfunction()

saker_install(saker_dnn ${CMAKE_INSTALL_FULL_LIBDIR} EXPORT sakerTargets
              LIBRARY COMPONENT runtime NAMELINK_COMPONENT development
              INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS saker_library EXPORT sakerTargets)
if(SAKER_BUILD_PROGRAM)
  # Where the library lies in the build folder, whatever the system calls its own.
  set_property(TARGET saker APPEND PROPERTY INSTALL_RPATH $ORIGIN/../lib)
  saker_install(saker ${CMAKE_INSTALL_FULL_BINDIR} RUNTIME COMPONENT runtime)
endif()
if(SAKER_BUILD_TRITON)
  saker_install(triton_saker ${CMAKE_INSTALL_FULL_LIBDIR}/triton/saker
                LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/triton/saker COMPONENT runtime)
endif()
if(SAKER_HAS_CUDA)
  saker_install(saker_cuda ${CMAKE_INSTALL_FULL_LIBDIR} LIBRARY COMPONENT cuda)
endif()

set(manual_folder ${CMAKE_INSTALL_DATAROOTDIR}/doc/saker)
install(FILES LICENSE README.md CONTRIBUTING.md DESTINATION ${manual_folder} COMPONENT runtime)
install(DIRECTORY docs DESTINATION ${manual_folder} COMPONENT runtime)
install(DIRECTORY modules/core/public/ modules/inference/include/ modules/tasks/include/
        modules/dnn/include/ TYPE INCLUDE COMPONENT development)

# saker::opencv_dnn. Its opencv2/ lies apart, where only the programs that link it look.
set(opencv_headers ${CMAKE_INSTALL_INCLUDEDIR}/saker/opencv_dnn)
install(TARGETS saker_opencv_dnn EXPORT sakerTargets ARCHIVE COMPONENT development)
install(DIRECTORY modules/opencv_dnn/include/ DESTINATION ${opencv_headers} COMPONENT development)
install(FILES ${PROJECT_BINARY_DIR}/modules/opencv_dnn/saker_opencv_dnn.rsp TYPE LIB
        COMPONENT development)

set(templates ${CMAKE_CURRENT_LIST_DIR}/package)
set(generated ${PROJECT_BINARY_DIR}/package)
set(at @)  # for the templates, in which it has another meaning

# For find_package. Before 1.0, each minor version may change the API.
set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/saker)
configure_file(${templates}/sakerConfig.cmake.in ${generated}/sakerConfig.cmake @ONLY)
write_basic_package_version_file(${generated}/sakerConfigVersion.cmake
                                 COMPATIBILITY SameMinorVersion)
install(EXPORT sakerTargets NAMESPACE saker:: DESTINATION ${config_folder} COMPONENT development)
install(FILES ${generated}/sakerConfig.cmake ${generated}/sakerConfigVersion.cmake
              ${templates}/OpenCVModules.cmake
        DESTINATION ${config_folder} COMPONENT development)

# For pkg-config.
cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
           OUTPUT_VARIABLE pc_to_prefix)
cmake_path(APPEND pc_libdir "\${prefix}" ${CMAKE_INSTALL_LIBDIR})
cmake_path(APPEND pc_includedir "\${prefix}" ${CMAKE_INSTALL_INCLUDEDIR})
saker_opencv_as_system(pc_opencv_as_system)
string(REGEX REPLACE "^SHELL:" "" pc_opencv_as_system "${pc_opencv_as_system}")
foreach(name saker saker-opencv-dnn)
  configure_file(${templates}/${name}.pc.in ${generated}/${name}.pc @ONLY)
  install(FILES ${generated}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
          COMPONENT development)
endforeach()
