// Finds the uses of OpenCV's dnn that the linker cannot refuse.
#pragma once

namespace saker {

// One warning for each loaded file, OpenCV's own apart, that calls OpenCV's dnn or a class that
// runs it. Ends the program where such a file and the one that holds this code are linked to each
// other: they may share a header, in which a cv::dnn::Net is then two classes.
[[gnu::visibility("hidden")]] void checkOpenCvDnnUsers();

}  // namespace saker
