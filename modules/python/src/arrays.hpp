// Python's arrays as Tensors and Mats, and back. Only the ways back need the GIL.
#pragma once

#include <nanobind/ndarray.h>

#include <saker/tensor.hpp>

#include "casters.hpp"

namespace saker::python {

// Anything with DLPack or the buffer protocol.
using AnyArray = nb::ndarray<nb::ro>;
using HostArray = nb::ndarray<nb::ro, nb::device::cpu>;

// These are over the array's memory, which must outlive them, or else over a copy.
Tensor tensorOver(const AnyArray& array);
// With the axes as they are, but at least two. Integers that no Mat holds become int32.
cv::Mat blobOver(const HostArray& array);
// The same, but the last of three axes is the channels.
cv::Mat imageOver(const HostArray& array);
std::vector<cv::Mat> blobsOver(const std::vector<HostArray>& arrays);
std::vector<cv::Mat> imagesOver(const std::vector<HostArray>& arrays);

nb::dlpack::dtype dlpackTypeOf(const Tensor& tensor);
nb::dlpack::device dlpackDeviceOf(const Tensor& tensor);

// Each keeps the memory alive. An empty Mat without axes is None.
nb::ndarray<nb::array_api> toDlpack(const Tensor& tensor);
nb::object toNumpy(const cv::Mat& mat);

// A vector as cv2 returns it: an array if it has numbers, points or boxes, and else a tuple.
template <class T>
struct Sequence {
  std::vector<T> items;
};
template <class T>
Sequence(std::vector<T>) -> Sequence<T>;

template <class T>
constexpr bool kFillsArrays = std::is_arithmetic_v<T> || std::is_same_v<T, cv::Rect> ||
                              std::is_same_v<T, cv::Point> || std::is_same_v<T, cv::Point2f>;

template <class T>
nb::object toSequence(const T& item) {
  return nb::cast(item);
}

template <class T>
nb::object toSequence(const std::vector<T>& items) {
  if (items.empty()) return nb::tuple();
  if constexpr (kFillsArrays<T>) {
    return toNumpy(cv::Mat(items, true).reshape(0, 1)).attr("__getitem__")(0);
  } else {
    nb::list list;
    for (const T& item : items) list.append(toSequence(item));
    return nb::tuple(list);
  }
}

// For a caster, which must not throw.
template <class Make>
nb::handle orPythonError(const Make& make) noexcept {
  try {
    return make().release();
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return {};
}

}  // namespace saker::python

namespace nanobind::detail {

template <>
struct type_caster<cv::Mat> {
  NB_TYPE_CASTER(cv::Mat, const_name("numpy.ndarray"))

  static handle from_cpp(const cv::Mat& mat, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return saker::python::orPythonError([&] { return saker::python::toNumpy(mat); });
  }
};

template <class T>
struct type_caster<saker::python::Sequence<T>> {
  NB_TYPE_CASTER(saker::python::Sequence<T>,
                 const_name("collections.abc.Sequence[") + make_caster<T>::Name + const_name("]"))

  static handle from_cpp(const Value& sequence, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return saker::python::orPythonError([&] { return saker::python::toSequence(sequence.items); });
  }
};

}  // namespace nanobind::detail
