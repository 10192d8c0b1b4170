// Finds the uses of OpenCV's dnn that the linker cannot refuse: those in shared libraries.
#include "loaded_libraries.hpp"

#include <link.h>

#include <algorithm>
#include <cstdlib>
#include <opencv2/core/utils/logger.hpp>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace saker {
namespace {

struct DnnUse {
  std::string_view symbolStart;
  const char* name;
  bool isReplaced = false;  // Saker has a class of the same name and another layout
};

constexpr DnnUse kDnnUses[] = {
    {"_ZN2cv3dnn14dnn", "cv::dnn", true},
    {"_ZNK2cv3dnn14dnn", "cv::dnn", true},  // const members
    {"_ZN2cv14FaceDetectorYN", "cv::FaceDetectorYN", true},
    {"_ZN2cv16FaceRecognizerSF", "cv::FaceRecognizerSF", true},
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

std::vector<uint64_t> dynamicEntriesOf(const dl_phdr_info& file, int64_t tag) {
  std::vector<uint64_t> values;
  for (const Elf64_Phdr& segment : std::span(file.dlpi_phdr, file.dlpi_phnum)) {
    if (segment.p_type != PT_DYNAMIC) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const auto* entry = reinterpret_cast<const Elf64_Dyn*>(file.dlpi_addr + segment.p_vaddr);
    for (; entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == tag) values.push_back(entry->d_un.d_val);
    }
  }
  return values;
}

// 0 if the file's dynamic section has no such entry.
uint64_t dynamicEntryOf(const dl_phdr_info& file, int64_t tag) {
  const std::vector<uint64_t> values = dynamicEntriesOf(file, tag);
  return values.empty() ? 0 : values.front();
}

template <class Entry>
const Entry* dynamicTableOf(const dl_phdr_info& file, int64_t tag) {
  uint64_t address = dynamicEntryOf(file, tag);
  if (address < file.dlpi_addr) address += file.dlpi_addr;  // not every loader relocates it
  return reinterpret_cast<const Entry*>(address);           // NOLINT(performance-no-int-to-ptr)
}

// By the relocations, as lld also lists each wrapped symbol that nothing uses. The replaced classes
// come first.
const DnnUse* firstUseIn(const dl_phdr_info& file) {
  const std::string_view names(dynamicTableOf<char>(file, DT_STRTAB),
                               dynamicEntryOf(file, DT_STRSZ));
  if (names.find("2cv") == std::string_view::npos) return nullptr;
  const auto* symbols = dynamicTableOf<Elf64_Sym>(file, DT_SYMTAB);
  const DnnUse* first = nullptr;
  for (const auto& [table, bytes] : {std::pair(DT_JMPREL, DT_PLTRELSZ), {DT_RELA, DT_RELASZ}}) {
    const std::span relocations(dynamicTableOf<Elf64_Rela>(file, table),
                                dynamicEntryOf(file, bytes) / sizeof(Elf64_Rela));
    for (const Elf64_Rela& relocation : relocations) {
      const std::string_view name = names.substr(symbols[ELF64_R_SYM(relocation.r_info)].st_name);
      for (const DnnUse& use : kDnnUses) {
        if (name.starts_with(use.symbolStart) && (first == nullptr || &use < first)) first = &use;
      }
    }
  }
  return first;
}

struct LoadedFile {
  std::string path;  // empty for the program
  std::vector<std::string> needed;
  const DnnUse* use = nullptr;
  bool holdsThisCode = false;

  std::string fileName() const { return path.substr(path.rfind('/') + 1); }
  std::string title() const { return path.empty() ? "the program" : path; }
  bool links(const LoadedFile& library) const {
    return std::ranges::count(needed, library.fileName()) +
               std::ranges::count(needed, library.path) >
           0;
  }
};

int noteFile(dl_phdr_info* info, size_t /*size*/, void* files) {
  LoadedFile file;
  file.path = info->dlpi_name;
  if (file.fileName().starts_with("libopencv_")) return 0;
  for (const uint64_t name : dynamicEntriesOf(*info, DT_NEEDED)) {
    file.needed.emplace_back(dynamicTableOf<char>(*info, DT_STRTAB) + name);
  }
  file.use = firstUseIn(*info);
  const uint64_t here = reinterpret_cast<uint64_t>(kDnnUses) - info->dlpi_addr;
  file.holdsThisCode = std::ranges::any_of(
      std::span(info->dlpi_phdr, info->dlpi_phnum), [&](const Elf64_Phdr& part) {
        return part.p_type == PT_LOAD && here - part.p_vaddr < part.p_memsz;
      });
  static_cast<std::vector<LoadedFile>*>(files)->push_back(std::move(file));
  return 0;
}

}  // namespace

void checkOpenCvDnnUsers() {
  std::vector<LoadedFile> files;  // reported afterwards, as the loader is locked meanwhile
  dl_iterate_phdr(noteFile, &files);
  const auto moved = std::ranges::find_if(files, &LoadedFile::holdsThisCode);
  const bool mayMix = std::getenv("SAKER_ALLOW_OPENCV_DNN") != nullptr;
  for (const LoadedFile& file : files) {
    if (file.use == nullptr) continue;
    const std::string use = "saker: " + file.title() + " uses OpenCV's own " + file.use->name;
    if (file.use->isReplaced && !mayMix && moved != files.end() &&
        (moved->links(file) || file.links(*moved))) {
      CV_LOG_FATAL(nullptr, use << ", and " << moved->title()
                                << " uses Saker's. An object that they shared would be misread. "
                                   "Link both to saker::opencv_dnn (a library as PUBLIC), or set "
                                   "SAKER_ALLOW_OPENCV_DNN=1 if they share none.");
      std::_Exit(EXIT_FAILURE);
    }
    CV_LOG_WARNING(nullptr, use << ", whose networks do not run on Saker");
  }
}

}  // namespace saker
