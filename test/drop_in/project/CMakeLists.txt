# A user's project, which builds each program on OpenCV and on Saker. Each takes another of the ways
# in which projects link OpenCV.
cmake_minimum_required(VERSION 3.10)
project(drop_in LANGUAGES CXX)

# What OpenCV's CMake package gives. Debian has that only with all of the modules.
set(OpenCV_LIBS "")
foreach(module core imgproc imgcodecs dnn objdetect)
  if(EXISTS ${OPENCV_LIBRARIES}/libopencv_${module}.so)
    add_library(opencv_${module} SHARED IMPORTED)
    set_target_properties(opencv_${module} PROPERTIES
      IMPORTED_LOCATION ${OPENCV_LIBRARIES}/libopencv_${module}.so
      INTERFACE_INCLUDE_DIRECTORIES ${OpenCV_INCLUDE_DIRS})
    list(APPEND OpenCV_LIBS opencv_${module})
  endif()
endforeach()
find_package(saker 0.1 REQUIRED)

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
file(WRITE ${PROJECT_BINARY_DIR}/empty.cpp "")

set(programs classify detect custom_layer read_text)
if(TARGET opencv_objdetect)
  list(APPEND programs match_faces)
endif()
foreach(name ${programs})
  add_library(${name}_with_opencv STATIC ../programs/${name}.cpp)
  target_link_libraries(${name}_with_opencv ${OpenCV_LIBS})
  add_executable(${name}_on_opencv empty.cpp)
  target_link_libraries(${name}_on_opencv ${name}_with_opencv)
endforeach()

add_executable(classify ../programs/classify.cpp)
target_link_libraries(classify saker::opencv_dnn ${OpenCV_LIBS})

add_executable(detect ../programs/detect.cpp)
target_link_libraries(detect ${OpenCV_LIBS} saker::opencv_dnn)

# With a plain -I for OpenCV that comes first.
add_executable(custom_layer ../programs/custom_layer.cpp)
target_include_directories(custom_layer BEFORE PRIVATE ${OpenCV_INCLUDE_DIRS})
set_target_properties(custom_layer PROPERTIES NO_SYSTEM_FROM_IMPORTED ON CXX_STANDARD 11)
target_link_libraries(custom_layer ${OpenCV_LIBS} saker::opencv_dnn)

# Through a library.
add_library(vision INTERFACE)
target_include_directories(vision SYSTEM INTERFACE ${OpenCV_INCLUDE_DIRS})
target_link_libraries(vision INTERFACE ${OpenCV_LIBS} saker::opencv_dnn)
add_executable(read_text ../programs/read_text.cpp)
target_link_libraries(read_text vision)

# This must not link: its library was not moved to Saker.
add_executable(mixed EXCLUDE_FROM_ALL empty.cpp)
target_link_libraries(mixed classify_with_opencv saker::opencv_dnn)
