// How many threads the program and its host allow.
#pragma once

namespace saker::cpu {

// The least of cv::getNumThreads(), OpenMP's own limit and the cgroup's CPU quota. Steps are
// prepared for this number.
int mostThreads();

// The number to use now: the same, or 1 after cv::setNumThreads(0).
int threadCount();

}  // namespace saker::cpu
