// Finds the uses of OpenCV's dnn that the linker cannot refuse: those in shared libraries.
#include "loaded_libraries.hpp"

#include <link.h>

#include <opencv2/core/utils/logger.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace saker {
namespace {

struct DnnUse {
  std::string_view symbolStart;
  const char* name;
};

constexpr DnnUse kDnnUses[] = {
    {"_ZN2cv3dnn14dnn", "cv::dnn"},
    {"_ZN2cv14FaceDetectorYN", "cv::FaceDetectorYN"},
    {"_ZN2cv16FaceRecognizerSF", "cv::FaceRecognizerSF"},
    {"_ZN2cv12dnn_superres", "cv::dnn_superres"},
    {"_ZN2cv13TrackerGOTURN", "cv::TrackerGOTURN"},
    {"_ZN2cv16TrackerDaSiamRPN", "cv::TrackerDaSiamRPN"},
    {"_ZN2cv11TrackerNano", "cv::TrackerNano"},
    {"_ZN2cv10TrackerVit", "cv::TrackerVit"},
    {"_ZN2cv13wechat_qrcode", "cv::wechat_qrcode"},
    {"_ZN2cv7barcode15BarcodeDetectorC1ERK", "cv::barcode::BarcodeDetector"},
    {"_ZN2cv4text15TextDetectorCNN", "cv::text::TextDetectorCNN"},
    {"_ZN2cv4text25OCRHolisticWordRecognizer", "cv::text::OCRHolisticWordRecognizer"},
};

// 0 if the file's dynamic section has no such entry.
uint64_t dynamicEntryOf(const dl_phdr_info& file, int64_t tag) {
  for (const Elf64_Phdr& segment : std::span(file.dlpi_phdr, file.dlpi_phnum)) {
    if (segment.p_type != PT_DYNAMIC) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const auto* entry = reinterpret_cast<const Elf64_Dyn*>(file.dlpi_addr + segment.p_vaddr);
    for (; entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == tag) return entry->d_un.d_val;
    }
  }
  return 0;
}

template <class Entry>
const Entry* dynamicTableOf(const dl_phdr_info& file, int64_t tag) {
  uint64_t address = dynamicEntryOf(file, tag);
  if (address < file.dlpi_addr) address += file.dlpi_addr;  // not every loader relocates it
  return reinterpret_cast<const Entry*>(address);           // NOLINT(performance-no-int-to-ptr)
}

// By the relocations, as lld also lists each wrapped symbol that nothing uses.
const DnnUse* firstUseIn(const dl_phdr_info& file) {
  const std::string_view names(dynamicTableOf<char>(file, DT_STRTAB),
                               dynamicEntryOf(file, DT_STRSZ));
  if (names.find("_ZN2cv") == std::string_view::npos) return nullptr;
  const auto* symbols = dynamicTableOf<Elf64_Sym>(file, DT_SYMTAB);
  for (const auto& [table, bytes] : {std::pair(DT_JMPREL, DT_PLTRELSZ), {DT_RELA, DT_RELASZ}}) {
    const std::span relocations(dynamicTableOf<Elf64_Rela>(file, table),
                                dynamicEntryOf(file, bytes) / sizeof(Elf64_Rela));
    for (const Elf64_Rela& relocation : relocations) {
      const std::string_view name = names.substr(symbols[ELF64_R_SYM(relocation.r_info)].st_name);
      for (const DnnUse& use : kDnnUses) {
        if (name.starts_with(use.symbolStart)) return &use;
      }
    }
  }
  return nullptr;
}

int noteUse(dl_phdr_info* file, size_t /*size*/, void* warnings) {
  const std::string path = file->dlpi_name;
  if (path.substr(path.rfind('/') + 1).starts_with("libopencv_")) return 0;
  if (const DnnUse* use = firstUseIn(*file)) {
    static_cast<std::vector<std::string>*>(warnings)->push_back(
        (path.empty() ? "the program" : path) + " uses OpenCV's own " + use->name +
        ", whose networks do not run on Saker");
  }
  return 0;
}

}  // namespace

void warnOfOpenCvDnnUsers() {
  std::vector<std::string> warnings;  // logged afterwards, as the loader is locked meanwhile
  dl_iterate_phdr(noteUse, &warnings);
  for (const std::string& warning : warnings) CV_LOG_WARNING(nullptr, "saker: " << warning);
}

}  // namespace saker
