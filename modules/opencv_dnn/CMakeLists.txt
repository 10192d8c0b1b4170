# saker::opencv_dnn: headers that put Saker in cv::dnn, and a guard against code that missed them.

# The functions of OpenCV's that Saker replaces: the face models' factories, from files and from
# memory, and all of its dnn. The latter's names change with each release.
set(string "ERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE")
set(replaced
    _ZN2cv14FaceDetectorYN6create${string}S8_RKNS_5Size_IiEEffiii
    _ZN2cv14FaceDetectorYN6create${string}RKSt6vectorIhSaIhEESD_RKNS_5Size_IiEEffiii
    _ZN2cv16FaceRecognizerSF6create${string}S8_ii
    _ZN2cv16FaceRecognizerSF6create${string}RKSt6vectorIhSaIhEESD_ii)
file(GLOB libraries ${SAKER_OPENCV_LIBRARY_DIR}/libopencv_dnn.so*
                    ${SAKER_OPENCV_LIBRARY_DIR}/libopencv_world.so*)
foreach(library ${libraries})
  execute_process(COMMAND ${CMAKE_NM} --dynamic --defined-only ${library} OUTPUT_VARIABLE symbols)
  string(REGEX MATCHALL " T _ZNK?2cv3dnn[A-Za-z0-9_]+" functions "${symbols}")
  list(TRANSFORM functions REPLACE "^ T " "")
  list(APPEND replaced ${functions})
endforeach()
list(REMOVE_DUPLICATES replaced)

# --wrap sends calls of those to symbols that nothing defines, which fails the link of an object
# file that has one. OpenCV's shared modules have them too, and must link for their other classes.
list(TRANSFORM replaced PREPEND --wrap= OUTPUT_VARIABLE lines)
list(PREPEND lines --undefined=saker_opencv_dnn_guard --allow-shlib-undefined)
list(JOIN lines "\n" lines)
set(options ${CMAKE_CURRENT_BINARY_DIR}/saker_opencv_dnn.rsp)
file(CONFIGURE OUTPUT ${options} CONTENT "${lines}\n")

add_library(saker_opencv_dnn STATIC src/link_guard.cpp src/loaded_libraries.cpp)
add_library(saker::opencv_dnn ALIAS saker_opencv_dnn)
target_compile_options(saker_opencv_dnn PRIVATE -fno-lto)  # which loses the symbols of an asm
set_target_properties(saker_opencv_dnn PROPERTIES EXPORT_NAME opencv_dnn)

# Flags, not properties: CMake may turn an include folder into -isystem, where the order of linking
# would decide, and under old policies it drops the link options of a static library's dependencies.
target_compile_options(saker_opencv_dnn INTERFACE
                       $<BUILD_INTERFACE:-I${CMAKE_CURRENT_SOURCE_DIR}/include>)
saker_opencv_as_system(as_system)
target_compile_options(saker_opencv_dnn INTERFACE $<BUILD_INTERFACE:${as_system}>)
target_link_libraries(saker_opencv_dnn PUBLIC saker_dnn
                      INTERFACE "$<BUILD_INTERFACE:-Wl$<COMMA>\"@${options}\">")
