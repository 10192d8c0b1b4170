// JPEG and PNG files, through libjpeg-turbo, libpng and libexif.
#include <libexif/exif-data.h>
#include <png.h>
#include <turbojpeg.h>

#include <csetjmp>
#include <cstring>
#include <filesystem>

#include "core/draft_file.hpp"
#include "core/error.hpp"
#include "core/letters.hpp"
#include "import/files.hpp"
#include "saker/image.hpp"

namespace saker {
namespace {

const unsigned char* unsignedBytesOf(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

void checkPixelCount(int64_t width, int64_t height, int64_t maxPixels) {
  require(width * height <= maxPixels, "the image has ", width, "x", height,
          " pixels, expected at most ", maxPixels, " in all");
}

// `exif` is a whole JPEG file, or a block that begins with "Exif".
cv::Mat upright(cv::Mat image, std::string_view exif) {
  const auto size = static_cast<unsigned>(std::min<size_t>(exif.size(), UINT32_MAX));
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(
      exif_data_new_from_data(unsignedBytesOf(exif), size), exif_data_unref);
  const ExifEntry* entry =
      data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return image;
  const int orientation = exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
  if (orientation < 2 || orientation > 8) return image;
  // From 5 on, rows and columns change places. Each four are then as they are, mirrored, turned by
  // half and upside down.
  constexpr int kFlips[] = {0, 1, -1, 0};
  if (orientation >= 5) image = image.t();
  if (orientation != 5) cv::flip(image, image, kFlips[(orientation - 1) % 4]);
  return image;
}

using JpegHandle = std::unique_ptr<void, int (*)(tjhandle)>;

// Adobe's files, which are all that occur, hold the inks inverted.
cv::Mat3b fromInks(const cv::Mat4b& inks) {
  cv::Mat3b image(inks.size());
  std::transform(inks.begin(), inks.end(), image.begin(), [](const cv::Vec4b& ink) {
    return cv::Vec3b(ink[2], ink[1], ink[0]) * (ink[3] / 255.0);
  });
  return image;
}

cv::Mat decodeJpeg(std::string_view bytes, int64_t maxPixels) {
  const JpegHandle decoder(tjInitDecompress(), tjDestroy);
  require(decoder != nullptr, "cannot start libjpeg-turbo: ", tjGetErrorStr2(nullptr));
  // Cameras write stray bytes and odd headers, which cost no pixel. Other warnings mean lost ones.
  const auto check = [&](int status) {
    if (status == 0) return;
    const std::string_view reason = tjGetErrorStr2(decoder.get());
    const auto mentions = [&](std::string_view words) {
      return reason.find(words) != std::string::npos;
    };
    const bool isHarmless = tjGetErrorCode(decoder.get()) == TJERR_WARNING &&
                            (mentions("extraneous bytes") || mentions("JFIF revision") ||
                             mentions("Invalid SOS parameters") || mentions("Unknown Adobe"));
    require(isHarmless, "cannot decode the JPEG: ", reason);
  };
  int width = 0;
  int height = 0;
  int subsampling = 0;
  int colours = 0;
  // It also fails for a subsampling that it has no name for, and can decode.
  const int status = tjDecompressHeader3(decoder.get(), unsignedBytesOf(bytes), bytes.size(),
                                         &width, &height, &subsampling, &colours);
  require(width > 0 && height > 0, "cannot decode the JPEG: ",
          status != 0 ? tjGetErrorStr2(decoder.get()) : "it has no image");
  checkPixelCount(width, height, maxPixels);
  const bool hasInks = colours == TJCS_CMYK || colours == TJCS_YCCK;
  const cv::Mat image(height, width, hasInks ? CV_8UC4 : CV_8UC3);
  check(tjDecompress2(decoder.get(), unsignedBytesOf(bytes), bytes.size(), image.data, width, 0,
                      height, hasInks ? TJPF_CMYK : TJPF_BGR,
                      TJFLAG_LIMITSCANS | TJFLAG_ACCURATEDCT));
  // Only the first warning is told, so a harmless one could hide that the file is cut.
  const size_t lastScan = bytes.rfind("\xFF\xDA");
  require(tjGetErrorCode(decoder.get()) != TJERR_WARNING ||
              bytes.find("\xFF\xD9", lastScan) != std::string::npos,
          "cannot decode the JPEG: it is cut short");
  return upright(hasInks ? fromInks(image) : image, bytes);
}

// libpng's simple interface would take 16 bits for linear light, and apply the file's gamma.
class PngReader {
 public:
  explicit PngReader(std::string_view bytes)
      : rest_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, onError, onWarning)),
        info_(png_create_info_struct(png_)) {}
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;

  cv::Mat read(int64_t maxPixels) {
    require(info_ != nullptr, "cannot start libpng");
    guarded([&] {
      png_set_read_fn(png_, this, onRead);
      png_read_info(png_, info_);
    });
    const int64_t width = png_get_image_width(png_, info_);
    const int64_t height = png_get_image_height(png_, info_);
    checkPixelCount(width, height, maxPixels);
    cv::Mat image(static_cast<int>(height), static_cast<int>(width), CV_8UC3);
    guarded([&] {
      png_set_expand(png_);
      png_set_strip_16(png_);
      png_set_strip_alpha(png_);
      png_set_gray_to_rgb(png_);
      png_set_bgr(png_);
      const int passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
      for (int pass = 0; pass < passes; ++pass) {
        for (int row = 0; row < image.rows; ++row) png_read_row(png_, image.ptr(row), nullptr);
      }
      png_read_end(png_, info_);
    });
    png_uint_32 size = 0;
    png_bytep exif = nullptr;
    if (png_get_eXIf_1(png_, info_, &size, &exif) == 0) return image;
    return upright(image, std::string("Exif\0\0", 6).append(reinterpret_cast<char*>(exif), size));
  }

 private:
  // An error jumps out of `work`, which must hold nothing that has a destructor.
  template <class Work>
  void guarded(const Work& work) {
    if (setjmp(png_jmpbuf(png_)) != 0) fail("cannot decode the PNG: ", error_);
    work();
  }

  static void onError(png_structp png, png_const_charp message) {
    auto* reader = static_cast<PngReader*>(png_get_error_ptr(png));
    std::snprintf(reader->error_, sizeof(error_), "%s", message);
    png_longjmp(png, 1);
  }
  static void onWarning(png_structp /*png*/, png_const_charp /*message*/) {}
  static void onRead(png_structp png, png_bytep destination, size_t size) {
    std::string_view& rest = static_cast<PngReader*>(png_get_io_ptr(png))->rest_;
    if (size > rest.size()) png_error(png, "it is cut short");
    std::memcpy(destination, rest.data(), size);
    rest.remove_prefix(size);
  }

  std::string_view rest_;
  char error_[128] = {};
  png_structp png_;
  png_infop info_;
};

std::string encodePng(const cv::Mat& image) {
  png_image png{.version = PNG_IMAGE_VERSION,
                .width = static_cast<png_uint_32>(image.cols),
                .height = static_cast<png_uint_32>(image.rows),
                .format = image.channels() == 3 ? PNG_FORMAT_BGR : png_uint_32{PNG_FORMAT_GRAY},
                .flags = PNG_IMAGE_FLAG_FAST};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string bytes(size, '\0');
  const int written = png_image_write_to_memory(&png, bytes.data(), &size, 0, image.data,
                                                static_cast<png_int_32>(image.step), nullptr);
  require(written != 0, png.message);
  bytes.resize(size);
  return bytes;
}

std::string encodeJpeg(const cv::Mat& image) {
  constexpr int kQuality = 92;
  const JpegHandle encoder(tjInitCompress(), tjDestroy);
  const bool isGrey = image.channels() == 1;
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  const int status = tjCompress2(
      encoder.get(), image.data, image.cols, static_cast<int>(image.step), image.rows,
      isGrey ? TJPF_GRAY : TJPF_BGR, &bytes, &size, isGrey ? TJSAMP_GRAY : TJSAMP_444, kQuality, 0);
  const std::unique_ptr<unsigned char, void (*)(unsigned char*)> owner(bytes, tjFree);
  require(status == 0, tjGetErrorStr2(encoder.get()));
  return {reinterpret_cast<char*>(bytes), size};
}

}  // namespace

cv::Mat decodeImage(std::string_view bytes, int64_t maxPixels) {
  if (bytes.starts_with("\xFF\xD8\xFF")) return decodeJpeg(bytes, maxPixels);
  require(bytes.starts_with("\x89PNG"), "expected a JPEG or PNG image; ",
          bytes.empty() ? "it is empty" : describeOpening(bytes));
  return PngReader(bytes).read(maxPixels);
}

cv::Mat readImage(const std::string& path, int64_t maxPixels) {
  return withContext([&] { return text("'", path, "'"); },
                     [&] {
                       // A video of gigabytes is refused by its opening.
                       std::string opening(std::min<uint64_t>(fileSize(path), 32), '\0');
                       readFileRange(path, 0, opening.data(), opening.size());
                       const bool isImage =
                           opening.starts_with("\xFF\xD8\xFF") || opening.starts_with("\x89PNG");
                       return decodeImage(isImage ? readFile(path) : opening, maxPixels);
                     });
}

void writeImage(const std::string& path, const cv::Mat& image) {
  withContext([&] { return text("cannot write '", path, "'"); },
              [&] {
                require(!image.empty() && image.dims == 2 &&
                            (image.type() == CV_8UC3 || image.type() == CV_8UC1),
                        "expected an image of CV_8UC3 or CV_8UC1");
                const std::string ending = inLowerCase(std::filesystem::path(path).extension());
                require(ending == ".png" || ending == ".jpg" || ending == ".jpeg",
                        "expected a name that ends in .png, .jpg or .jpeg");
                DraftFile(path, {ending == ".png" ? encodePng(image) : encodeJpeg(image)}).commit();
              });
}

}  // namespace saker
