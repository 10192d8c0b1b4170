// Each file of this folder is compiled twice, against cv::dnn and against Saker, and what its
// scenarios report is compared. All that a file defines goes into an anonymous namespace.
#pragma once

#include "results.hpp"

#ifdef AGAINST_OPENCV
#include <opencv2/dnn.hpp>
#include <opencv2/dnn/layer.details.hpp>
using namespace cv::dnn;  // NOLINT(google-global-names-in-headers, google-build-using-namespace)
#define SCENARIO_LIBRARY saker::test::Library::OpenCv
#else
#include <saker/dnn.hpp>
using namespace saker::dnn;  // NOLINT(google-global-names-in-headers, google-build-using-namespace)
#define SCENARIO_LIBRARY saker::test::Library::Saker
#endif

#define OPENCV_AT_LEAST(minor) (CV_VERSION_MAJOR > 4 || CV_VERSION_MINOR >= (minor))

// SCENARIO(Name) { ...; results.add("what", value); } becomes OneSource.GivesTheSame/Name.
#define SCENARIO(name)                                                              \
  void run##name(saker::test::Results& results);                                    \
  const bool kHas##name =                                                           \
      saker::test::scenariosFor(SCENARIO_LIBRARY).emplace(#name, run##name).second; \
  void run##name(saker::test::Results& results)
