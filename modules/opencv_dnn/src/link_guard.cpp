// Goes into each program that links saker::opencv_dnn, and tells of code that would run on OpenCV's
// own dnn.
#include "loaded_libraries.hpp"

// Classes that have no counterpart in Saker still work, and GNU ld warns of each use.
#define SAKER_WARN_OF(function)             \
  asm(".pushsection .gnu.warning." function \
      "\n.string \"this class runs its networks on OpenCV's own dnn, not on Saker\"\n.popsection")
#define SAKER_STRING "ERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
SAKER_WARN_OF("_ZN2cv13TrackerGOTURN6createERKNS0_6ParamsE");
SAKER_WARN_OF("_ZN2cv16TrackerDaSiamRPN6createERKNS0_6ParamsE");
SAKER_WARN_OF("_ZN2cv11TrackerNano6createERKNS0_6ParamsE");
SAKER_WARN_OF("_ZN2cv10TrackerVit6createERKNS0_6ParamsE");
SAKER_WARN_OF("_ZN2cv13wechat_qrcode12WeChatQRCodeC1" SAKER_STRING "S9_S9_S9_");
SAKER_WARN_OF("_ZN2cv7barcode15BarcodeDetectorC1" SAKER_STRING "S9_");
SAKER_WARN_OF("_ZN2cv4text15TextDetectorCNN6create" SAKER_STRING "S9_");
SAKER_WARN_OF("_ZN2cv4text15TextDetectorCNN6create" SAKER_STRING
              "S9_St6vectorINS_5Size_IiEESaISC_EE");
SAKER_WARN_OF("_ZN2cv4text25OCRHolisticWordRecognizer6create" SAKER_STRING "S9_S9_");

// The linker's options name this function, which takes the file out of its archive.
extern "C" [[gnu::constructor]] void saker_opencv_dnn_guard() { saker::checkOpenCvDnnUsers(); }
