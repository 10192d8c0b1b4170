# A project of its own that uses Saker: copy this folder to start one. It takes an installed Saker,
# or builds one from -DSAKER_GIT_URL=URL.
cmake_minimum_required(VERSION 3.25)
project(detect LANGUAGES CXX)

set(SAKER_GIT_URL "" CACHE STRING "A repository to fetch Saker from")
set(SAKER_GIT_TAG main CACHE STRING "Its branch, tag or commit")
if(SAKER_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(saker GIT_REPOSITORY ${SAKER_GIT_URL} GIT_TAG ${SAKER_GIT_TAG})
  FetchContent_MakeAvailable(saker)
else()
  find_package(saker 0.1 REQUIRED)
endif()

# For cv::imread. Where OpenCV's CMake package is installed, its target opencv_imgcodecs does too.
find_library(IMGCODECS_LIBRARY opencv_imgcodecs REQUIRED)

add_executable(detect detect.cpp)
target_link_libraries(detect PRIVATE saker::dnn ${IMGCODECS_LIBRARY})
