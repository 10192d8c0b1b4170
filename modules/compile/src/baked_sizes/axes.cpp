// Follows the factors of axes through a reshape.
#include "baked_sizes/axes.hpp"

#include <algorithm>
#include <deque>

namespace saker::baked {
namespace {

using Factors = std::deque<Factor>;

bool divides(Extent part, Extent whole) {
  return whole.declared % part.declared == 0 && whole.given % part.given == 0;
}

Extent quotient(Extent whole, Extent part) {
  return {whole.declared / part.declared, whole.given / part.given};
}

// Whether, at the declared sizes, a cut after `size` elements falls between two factors or inside
// one that stays. Any other cut takes the data for a mere run of elements.
bool cutHasMeaning(const Factors& factors, int64_t size) {
  for (const Factor& factor : factors) {
    if (size == 1) break;
    if (size % factor.extent.declared != 0) {
      return factor.kind != Factor::Kind::Moved && factor.extent.declared % size == 0;
    }
    size /= factor.extent.declared;
  }
  return true;
}

bool cutsAlike(const Factor& factor, Extent head, bool hasRest) {
  if (factor.kind != Factor::Kind::Moved) return !head.changes();
  // Its inner order is lost, so only a size that is worked out can follow it.
  if (!factor.extent.changes()) return hasRest;
  return factor.wasOne() || (head.declared != 1 && head.declared != factor.extent.declared);
}

Factor pieceOf(const Factor& whole, Extent extent, bool takesTheRest) {
  const bool wasMoved = whole.kind == Factor::Kind::Moved;
  if (extent.changes() || (wasMoved && takesTheRest && !whole.extent.changes())) {
    return {extent, Factor::Kind::Moved};
  }
  return {extent, wasMoved ? Factor::Kind::Steady : whole.kind};
}

}  // namespace

Axis axisOf(Extent extent, int64_t inputSize) {
  if (!extent.isKnown() || extent == Extent{}) return {};
  return {{extent, extent.changes() ? Factor::Kind::Moved : Factor::Kind::Steady, inputSize}};
}

Axes axesOf(const Extents& extents) {
  Axes axes;
  for (const Extent extent : extents) axes.push_back(axisOf(extent));
  return axes;
}

Extent extentOf(const Axis& axis) {
  Extent product;
  for (const Factor& factor : axis) {
    product.declared *= factor.extent.declared;
    product.given *= factor.extent.given;
  }
  return product;
}

bool isMoved(const Axis& axis) {
  return std::ranges::count(axis, Factor::Kind::Moved, &Factor::kind) > 0;
}

bool isStored(const Axis& axis) {
  return !isMoved(axis) && std::ranges::count(axis, Factor::Kind::Stored, &Factor::kind) > 0;
}

Regrouping regroup(const Axes& from, const Extents& to, std::optional<size_t> rest) {
  if (!std::ranges::all_of(to, &Extent::isKnown)) return {axesOf(to)};
  Factors left;
  for (const Axis& axis : from) left.insert(left.end(), axis.begin(), axis.end());
  Axis wanted;
  for (const Extent extent : to) wanted.push_back({extent});
  if (extentOf({left.begin(), left.end()}) != extentOf(wanted)) return {axesOf(to)};

  Axes axes(to.size());
  for (size_t axis = 0; axis < to.size(); ++axis) {
    for (Extent open = to[axis]; open != Extent{};) {
      Factor& next = left.front();
      if (divides(next.extent, open)) {
        open = quotient(open, next.extent);
        axes[axis].push_back(next);
        left.pop_front();
        continue;
      }
      if (!divides(open, next.extent)) return {axesOf(to), cutHasMeaning(left, open.declared)};
      if (!cutsAlike(next, open, rest.has_value())) return {axesOf(to), true};
      axes[axis].push_back(pieceOf(next, open, rest == axis));
      next = pieceOf(next, quotient(next.extent, open), rest > axis);
      break;
    }
  }
  return {std::move(axes)};
}

}  // namespace saker::baked
