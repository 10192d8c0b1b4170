# Photos are read with libpng, so that the test needs no imgcodecs.
find_package(PNG QUIET)
if(TARGET saker_samples_common AND PNG_FOUND)
  saker_test(samples LINK saker_samples_common PNG::PNG)
else()
  message(STATUS "Skipping the samples' tests: the samples are off, or libpng was not found")
endif()
