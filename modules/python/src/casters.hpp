// How strings, and OpenCV's small types, look in Python: as they do in cv2.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <opencv2/core/types.hpp>
#include <string>

namespace nb = nanobind;
using namespace nb::literals;

namespace saker::python {

// A bool, for which cv2's callers also pass integers and NumPy's bools.
struct Truth {
  bool value = false;
  operator bool() const { return value; }
};

}  // namespace saker::python

namespace nanobind::detail {

template <>
struct type_caster<saker::python::Truth> {
  NB_TYPE_CASTER(saker::python::Truth, const_name("bool"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    double number = 0;
    if (!try_cast(source, number)) return false;
    value = {number != 0};
    return true;
  }
};

// A model's names may hold any bytes. Those that are not UTF-8 make the round trip as surrogates.
template <>
struct type_caster<std::string> {
  NB_TYPE_CASTER(std::string, const_name("str"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    if (!isinstance<str>(source)) return false;
    const auto utf8 =
        steal<bytes>(PyUnicode_AsEncodedString(source.ptr(), "utf-8", "surrogateescape"));
    if (!utf8.is_valid()) {
      PyErr_Clear();
      return false;
    }
    value.assign(utf8.c_str(), utf8.size());
    return true;
  }

  static handle from_cpp(const std::string& text, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()),
                                "surrogateescape");
  }
};

// A type that is read from a sequence `Plain`, or is empty for None, and is given as `Result`.
template <class T, class Plain, class Result>
struct PlainCaster {
  NB_TYPE_CASTER(T, io_name("collections.abc.Sequence", "tuple"))

  bool from_python(handle source, uint32_t flags, cleanup_list* cleanup) noexcept {
    value = T();
    if (source.is_none()) return true;
    make_caster<Plain> plain;
    if (!plain.from_python(source, flags, cleanup)) return false;
    value = std::make_from_tuple<T>(plain.operator cast_t<Plain>());
    return true;
  }

  static handle from_cpp(const T& given, rv_policy policy, cleanup_list* cleanup) noexcept {
    return make_caster<Result>::from_cpp(make_caster<T>::partsOf(given), policy, cleanup);
  }
};

template <class T>
struct type_caster<cv::Size_<T>> : PlainCaster<cv::Size_<T>, std::array<T, 2>, std::pair<T, T>> {
  static std::pair<T, T> partsOf(const cv::Size_<T>& size) { return {size.width, size.height}; }
};

template <class T>
struct type_caster<cv::Point_<T>> : PlainCaster<cv::Point_<T>, std::array<T, 2>, std::pair<T, T>> {
  static std::pair<T, T> partsOf(const cv::Point_<T>& point) { return {point.x, point.y}; }
};

using FourInts = std::tuple<int, int, int, int>;
template <>
struct type_caster<cv::Rect> : PlainCaster<cv::Rect, std::array<int, 4>, FourInts> {
  static FourInts partsOf(const cv::Rect& box) { return {box.x, box.y, box.width, box.height}; }
};

using TurnedBox = std::tuple<cv::Point2f, cv::Size2f, float>;
template <>
struct type_caster<cv::RotatedRect> : PlainCaster<cv::RotatedRect, TurnedBox, TurnedBox> {
  static TurnedBox partsOf(const cv::RotatedRect& box) { return {box.center, box.size, box.angle}; }
};

template <>
struct type_caster<cv::Scalar> {
  NB_TYPE_CASTER(cv::Scalar, io_name("collections.abc.Sequence[float] | float",
                                     "tuple[float, float, float, float]"))

  bool from_python(handle source, uint32_t flags, cleanup_list* cleanup) noexcept {
    value = cv::Scalar();
    if (source.is_none()) return true;
    make_caster<std::vector<double>> numbers;
    if (!numbers.from_python(source, flags, cleanup)) return try_cast(source, value[0]);
    if (numbers.value.size() > 4) return false;
    std::ranges::copy(numbers.value, value.val);
    return true;
  }

  static handle from_cpp(const cv::Scalar& given, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return Py_BuildValue("(dddd)", given[0], given[1], given[2], given[3]);
  }
};

}  // namespace nanobind::detail
