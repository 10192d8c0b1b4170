// Strided, converting copies on the host.
#include <array>
#include <cstring>

#include "core/error.hpp"
#include "core/layout.hpp"

namespace saker {
namespace {

struct Half {
  uint16_t bits;
};
struct BrainFloat {
  uint16_t bits;
};

template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_same_v<From, Half>) {
    return convert<To>(fromFloat16(value.bits));
  } else if constexpr (std::is_same_v<From, BrainFloat>) {
    return convert<To>(fromBFloat16(value.bits));
  } else if constexpr (std::is_same_v<To, Half>) {
    return {toFloat16(castValue<float>(value))};
  } else if constexpr (std::is_same_v<To, BrainFloat>) {
    return {toBFloat16(castValue<float>(value))};
  } else {
    return castValue<To>(value);
  }
}

using RowCopy = void (*)(const void*, int64_t, void*, int64_t, int64_t);

template <class From, class To>
void copyRow(const void* source, int64_t fromStride, void* destination, int64_t toStride,
             int64_t count) {
  if (std::is_same_v<From, To> && fromStride == 1 && toStride == 1) {
    std::memcpy(destination, source, count * sizeof(To));
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    static_cast<To*>(destination)[i * toStride] =
        convert<To>(static_cast<const From*>(source)[i * fromStride]);
  }
}

template <class Visit>
RowCopy withStoredType(DType type, Visit visit) {
  if (type == DType::Float16) return visit(Half{});
  if (type == DType::BFloat16) return visit(BrainFloat{});
  return withType(type, visit);
}

RowCopy rowCopy(DType from, DType to) {
  // Memory that nothing wrote may be copied along, and only 0 and 1 may be loaded as a bool.
  if (from == DType::Bool && to == DType::Bool) return &copyRow<uint8_t, uint8_t>;
  return withStoredType(from, [&]<class From>(From) {
    return withStoredType(to, []<class To>(To) -> RowCopy { return &copyRow<From, To>; });
  });
}

}  // namespace

void copyElements(const void* source, const Layout& from, void* destination, const Layout& to) {
  require(from.shape == to.shape, "cannot copy the shape ", from.shape, " to ", to.shape);
  if (to.count() == 0) return;
  std::array<Layout, 2> layouts{to, from};
  coalesce(layouts);
  const auto& [out, in] = layouts;
  const RowCopy copy = rowCopy(from.type, to.type);
  const auto fromSize = static_cast<int64_t>(sizeOf(from.type));
  const auto toSize = static_cast<int64_t>(sizeOf(to.type));

  const int last = out.rank() - 1;
  Ints index(last, 0);
  int64_t read = 0;
  int64_t write = 0;
  for (int64_t rows = elementCount(out.shape, 0, last); rows > 0; --rows) {
    copy(static_cast<const std::byte*>(source) + read * fromSize, in.strides[last],
         static_cast<std::byte*>(destination) + write * toSize, out.strides[last], out.shape[last]);
    for (int axis = last - 1; axis >= 0; --axis) {
      read += in.strides[axis];
      write += out.strides[axis];
      if (++index[axis] < out.shape[axis]) break;
      read -= in.strides[axis] * out.shape[axis];
      write -= out.strides[axis] * out.shape[axis];
      index[axis] = 0;
    }
  }
}

}  // namespace saker
