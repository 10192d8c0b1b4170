// How a kernel walks the elements of operands that have one shape and any strides.
#include "jit/loop.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace saker::cuda {
namespace {

// A launch this small is all latency, so one form serves it and fewer kernels are compiled.
constexpr int64_t kSmallLaunch = 16384;
constexpr int kSmallRankStep = 4;
constexpr size_t kWidestAccess = 16;
constexpr size_t kMostArgumentBytes = 4096;

int64_t reachOf(const Layout& layout) {
  int64_t reach = 0;
  for (int axis = 0; axis < layout.rank(); ++axis) {
    reach += layout.shape[axis] * std::abs(layout.strides[axis]);
  }
  return std::max(reach, layout.count());
}

bool movesInPacks(const Layout& layout, size_t alignment, int width) {
  const size_t size = sizeOf(layout.type);
  const size_t unit = std::min(size * width, kWidestAccess);
  const auto keepsAlignment = [&](int64_t stride) { return std::abs(stride) * size % unit == 0; };
  return layout.strides[0] == 1 && layout.shape[0] % width == 0 && alignment >= unit &&
         std::all_of(layout.strides.begin() + 1, layout.strides.end(), keepsAlignment);
}

void chooseWidth(Loop& loop, const std::vector<Placement>& operands) {
  const auto sizeOfElement = [](const Layout& layout) { return sizeOf(layout.type); };
  const auto [smallest, largest] = std::ranges::minmax_element(loop.layouts, {}, sizeOfElement);
  auto width = static_cast<int>(std::min(kWidestAccess / sizeOfElement(*smallest),
                                         2 * kWidestAccess / sizeOfElement(*largest)));
  while (width > 1 && !movesInPacks(loop.layouts[0], operands[0].alignment, width)) width /= 2;
  if (width == 1) return;
  loop.form.width = width;
  for (size_t i = 0; i < operands.size(); ++i) {
    Access& access = loop.form.operands[i].access;
    if (loop.layouts[i].strides[0] == 0) access = Access::Repeated;
    if (movesInPacks(loop.layouts[i], operands[i].alignment, width)) access = Access::Packed;
  }
}

// Along a shorter axis, most of a tile's threads would idle, and the cache gathers it well enough.
bool gainsFromTiles(const Layout& input, int axis) {
  return std::abs(input.strides[0]) > 1 && std::abs(input.strides[axis]) == 1 &&
         input.shape[0] >= 12 && input.shape[axis] >= 8;
}

bool chooseTiles(Loop& loop) {
  constexpr int kMostTiles = 4;  // of 8-byte elements, in 48 KB of shared memory
  for (int axis = 1; axis < loop.form.rank; ++axis) {
    int tiles = 0;
    for (size_t i = 1; i < loop.layouts.size() && tiles < kMostTiles; ++i) {
      if (!gainsFromTiles(loop.layouts[i], axis)) continue;
      loop.form.operands[i].access = Access::Tiled;
      ++tiles;
    }
    if (tiles == 0) continue;
    for (Layout& layout : loop.layouts) {
      std::swap(layout.shape[1], layout.shape[axis]);
      std::swap(layout.strides[1], layout.strides[axis]);
    }
    return true;
  }
  return false;
}

// The loop with a run of `axis` first, then the output's fastest axis, then the rest of `axis`.
Layout withRunFirst(Layout layout, int axis, int64_t run) {
  const int64_t stride = layout.strides[axis];
  layout.shape[axis] /= run;
  layout.strides[axis] *= run;
  std::swap(layout.shape[1], layout.shape[axis]);
  std::swap(layout.strides[1], layout.strides[axis]);
  layout.shape.insert(layout.shape.begin(), run);
  layout.strides.insert(layout.strides.begin(), stride);
  return layout;
}

// A transposition of halves needs no tiles where they move in packs: two threads read a sector, and
// the threads of a warp write whole sectors of a few rows.
bool choosePacksAcross(Loop& loop, const std::vector<Placement>& operands) {
  constexpr int kWidth = 8;
  constexpr int64_t kShortestRow = 32;
  if (loop.layouts[0].shape[0] < kShortestRow) return false;
  for (int axis = 1; axis < loop.form.rank; ++axis) {
    const int64_t size = loop.layouts[0].shape[axis];
    if (size % kWidth != 0) continue;
    Loop turned = loop;
    turned.form.width = kWidth;
    ++turned.form.rank;
    int transposed = 0;
    int packed = 0;
    for (size_t i = 0; i < operands.size(); ++i) {
      Layout& layout = turned.layouts[i];
      layout = withRunFirst(layout, axis, size % (2L * kWidth) == 0 ? 2 * kWidth : kWidth);
      Access& access = turned.form.operands[i].access;
      if (i > 0 && layout.strides[0] == 0) access = Access::Repeated;
      if (i == 0 || std::abs(loop.layouts[i].strides[0]) <= 1) continue;
      ++transposed;
      if (sizeOf(layout.type) == 2 && movesInPacks(layout, operands[i].alignment, kWidth)) {
        access = Access::Packed;
        ++packed;
      }
    }
    if (packed == 0 || packed < transposed) continue;
    loop = std::move(turned);
    return true;
  }
  return false;
}

// In packs along axis 0, or in tiles along the first two.
Shape stepsOf(const Loop& loop) {
  Shape steps = loop.layouts[0].shape;
  if (loop.form.isTiled()) {
    for (const int axis : {0, 1}) steps[axis] = ceilDiv(steps[axis], kTileSize);
  } else {
    steps[0] /= loop.form.width;
  }
  return steps;
}

}  // namespace

bool LoopForm::isTiled() const {
  return std::ranges::find(operands, Access::Tiled, &Operand::access) != operands.end();
}

Loop planLoop(const std::vector<Placement>& operands, int64_t launchElements) {
  Loop loop;
  for (const Placement& operand : operands) {
    loop.layouts.push_back(operand.layout);
    loop.form.operands.push_back({operand.layout.type});
  }
  coalesce(loop.layouts);
  const bool small = launchElements <= kSmallLaunch;
  loop.form.rank = static_cast<int>(roundUp(loop.layouts[0].rank(), small ? kSmallRankStep : 1));
  for (Layout& layout : loop.layouts) {
    std::ranges::reverse(layout.shape);
    std::ranges::reverse(layout.strides);
    layout.shape.resize(loop.form.rank, 1);
    layout.strides.resize(loop.form.rank, 0);
    // With room to spare for the threads past the end.
    loop.form.wideIndices |= reachOf(layout) > INT32_MAX - kLoopThreads;
  }
  if (!small && !choosePacksAcross(loop, operands) && !chooseTiles(loop))
    chooseWidth(loop, operands);
  return loop;
}

Loop generalized(Loop loop, int leastRank) {
  loop.form.rank = static_cast<int>(roundUp(std::max(loop.form.rank, leastRank), kSmallRankStep));
  loop.form.width = 1;
  for (LoopForm::Operand& operand : loop.form.operands) operand.access = Access::Strided;
  for (Layout& layout : loop.layouts) {
    layout.shape.resize(loop.form.rank, 1);
    layout.strides.resize(loop.form.rank, 0);
  }
  return loop;
}

LoopArguments::LoopArguments(std::span<const Loop> loops, size_t capacity)
    : operands_(loops[0].layouts.size()), wordBytes_(loops[0].form.wideIndices ? 8 : 4) {
  for (const Loop& loop : loops) appendJob(loop);
  jobBytes_ = bytes_.size() / loops.size();
  // The jobs that are not used start at a block that never comes.
  bytes_.resize(jobBytes_ * capacity, std::byte{0xff});
  require(bytes_.size() <= kMostArgumentBytes, "an elementwise kernel cannot take ", operands_,
          " operands of ", loops[0].form.rank, " axes");
}

void LoopArguments::appendWord(int64_t value) {
  static_assert(std::endian::native == std::endian::little);
  const auto* bytes = reinterpret_cast<const std::byte*>(&value);
  bytes_.insert(bytes_.end(), bytes, bytes + wordBytes_);
}

void LoopArguments::appendJob(const Loop& loop) {
  const Shape steps = stepsOf(loop);
  const Shape& sizes = loop.layouts[0].shape;
  bytes_.resize(bytes_.size() + operands_ * sizeof(void*));
  appendWord(blocks_);
  appendWord(elementCount(steps));
  for (int axis = 0; axis < loop.form.rank; ++axis) {
    // Division by a multiplication, after Granlund and Montgomery. Wide indices do without it.
    const uint64_t divisor = loop.form.wideIndices ? 1 : steps[axis];
    const auto shift = std::bit_width(divisor - 1);
    appendWord(sizes[axis]);
    appendWord(steps[axis]);
    appendWord(static_cast<int64_t>((((uint64_t{1} << shift) - divisor) << 32) / divisor + 1));
    appendWord(static_cast<int64_t>(shift));
    for (const Layout& layout : loop.layouts) appendWord(layout.strides[axis]);
  }
  bytes_.resize(roundUp(std::ssize(bytes_), sizeof(void*)));
  const int64_t blocks =
      blocks_ + ceilDiv(elementCount(steps), loop.form.isTiled() ? 1 : kLoopThreads);
  require(blocks <= INT32_MAX, "the shape ", sizes, " is too large for one launch");
  blocks_ = static_cast<unsigned>(blocks);
}

std::vector<std::byte> LoopArguments::with(std::span<const void* const> addresses) const {
  std::vector<std::byte> bytes = bytes_;
  for (size_t job = 0; job * operands_ < addresses.size(); ++job) {
    std::memcpy(&bytes[job * jobBytes_], &addresses[job * operands_], operands_ * sizeof(void*));
  }
  return bytes;
}

}  // namespace saker::cuda
