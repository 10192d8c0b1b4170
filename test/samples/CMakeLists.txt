if(TARGET saker_samples_common)
  saker_test(samples LINK saker_samples_common)
endif()
