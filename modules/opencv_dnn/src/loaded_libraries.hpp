// Finds the uses of OpenCV's dnn that the linker cannot refuse.
#pragma once

namespace saker {

// One warning for each loaded file, OpenCV's own apart, that calls OpenCV's dnn or a class that
// runs it.
void warnOfOpenCvDnnUsers();

}  // namespace saker
