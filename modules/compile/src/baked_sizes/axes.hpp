// What a tensor's axes are made of, at the declared input sizes and at the given ones.
#pragma once

#include <optional>

#include "core/shape.hpp"

namespace saker::baked {

struct Extent {
  int64_t declared = 1;
  int64_t given = 1;

  bool operator==(const Extent&) const = default;
  bool changes() const { return declared != given; }
  bool isKnown() const { return declared > 0 && given > 0; }
};

// A reshape joins and cuts axes, so an axis is a list of factors, the outermost first. That tells
// 8x12 from 12x8 after both have become 96.
struct Factor {
  enum class Kind : uint8_t {
    Steady,
    Stored,  // a constant of the file has a value for each position
    Moved,   // its positions mean something else at the given sizes
  };
  Extent extent;
  Kind kind = Kind::Steady;
  int64_t inputSize = 0;  // as declared, of the input's axis that it comes from; else 0

  // As the batch of a model that was exported for one image.
  bool wasOne() const { return extent.declared == 1; }
};

// No factors where both sizes are 1, or one of them is not known.
using Axis = std::vector<Factor>;
using Axes = std::vector<Axis>;
using Extents = std::vector<Extent>;

Axis axisOf(Extent extent, int64_t inputSize = 0);
Axes axesOf(const Extents& extents);
Extent extentOf(const Axis& axis);
bool isMoved(const Axis& axis);
bool isStored(const Axis& axis);

struct Regrouping {
  Axes axes;
  // The new axes begin at other places of the data than they do at the declared sizes.
  bool cutsElsewhere = false;
};

// `rest` is the axis whose size the reshape works out for itself.
Regrouping regroup(const Axes& from, const Extents& to, std::optional<size_t> rest);

}  // namespace saker::baked
