// Every variant of our convolution kernels, at awkward sizes, against a plain loop on the host.
#include <limits>
#include <map>
#include <set>

#include "examples.hpp"

namespace saker::kernels {
namespace {

constexpr Storage kSigned{ElementType::Int8};
constexpr Storage kUnsigned{ElementType::UInt8};
constexpr Storage kSignedSlice{ElementType::Int8, true, 48};
constexpr Storage kUnsignedSlice{ElementType::UInt8, true, 16, 32};
constexpr Storage kOddSlice{ElementType::UInt8, true, 8};
constexpr Storage kSignedPlanes{ElementType::Int8, false};
constexpr Storage kHalf;
constexpr Storage kFloat8{ElementType::Float8};
constexpr Storage kFloat8Slice{ElementType::Float8, true, 48};

// clang-format off
const std::vector<Case>& cases() {
  using enum Activation;
  static const std::vector<Case> all = {
    {"pointwise", 1, 64, 64, {8, 8}, {1, 1}},
    {"pointwise_deep", 1, 1048, 40, {7, 7}, {1, 1}, 1, 1, 0, 0, 1, Clip, Residual::Before},
    {"pointwise_wide", 3, 136, 296, {19, 13}, {1, 1}, 1, 1, 0, 0, 1, Silu, Residual::After, kSlice, kSlice},
    {"pointwise_expanding", 3, 64, 200, {23, 21}, {1, 1}, 1, 1, 0, 0, 1, Relu, Residual::Before},
    {"pointwise_narrow", 2, 16, 24, {37, 41}, {1, 1}, 1, 1, 0, 0, 1, None, Residual::Before},
    {"pointwise_of_4", 2, 4, 4, {45, 47}, {1, 1}, 1, 1, 0, 0, 1, None, Residual::Before},
    {"pointwise_to_7_planes", 1, 36, 7, {65, 64}, {1, 1}, 1, 1, 0, 0, 1, Sigmoid, Residual::None, kSlice, kPlanes},
    {"pointwise_hardswish", 2, 40, 72, {15, 14}, {1, 1}, 1, 1, 0, 0, 1, HardSwish, Residual::Before},
    {"pointwise_strided", 2, 72, 136, {15, 14}, {1, 1}, 2, 1, 0, 0, 1, Gelu},
    {"pointwise_one_pixel", 5, 200, 1000, {1, 1}, {1, 1}, 1, 1, 0, 0, 1, None, Residual::None, {}, kSingle},
    {"one_row", 1, 2040, 1003, {1, 1}, {1, 1}, 1, 1, 0, 0, 1, None, Residual::None, {}, kSingle},
    {"three_rows", 3, 24, 5, {1, 1}, {1, 1}, 1, 1, 0, 0, 1, Sigmoid, Residual::After, kSpacedImages, kSlice},
    {"four_rows", 2, 1032, 42, {2, 1}, {1, 1}, 1, 1, 0, 0, 1, Silu, Residual::Before, kSlice, kPlanes, false},
    {"pointwise_odd_planes", 2, 32, 3, {5, 9, 11}, {1, 1, 1}, 1, 1, 0, 0, 1, Sigmoid, Residual::Before, {}, kPlanes},
    {"pointwise_spaced", 3, 72, 72, {9, 13}, {1, 1}, 1, 1, 0, 0, 1, Relu, Residual::Before, kSpacedImages, kSpacedImages},
    {"shallow_pointwise", 3, 16, 72, {37, 39}, {1, 1}, 1, 1, 0, 0, 1, Relu, Residual::Before, kSlice, kSlice},
    {"shallow_strided", 2, 4, 24, {93, 95}, {3, 3}, 2, 1, 1, 1, 1, HardSwish},
    {"shallow_dilated", 1, 8, 8, {65, 67}, {3, 5}, 1, 2, -1, -1, 1, Mish, Residual::After, {}, kPlanes},
    {"window", 3, 64, 72, {17, 21}, {3, 3}, 1, 1, 1, 1, 1, Silu, Residual::After, kSlice, kSlice},
    {"window_deep", 1, 320, 136, {7, 7}, {3, 3}, 1, 1, 1, 1, 1, Relu, Residual::Before},
    {"window_32_channels", 2, 32, 32, {33, 39}, {3, 3}, 1, 1, 1, 1, 1, LeakyRelu},
    {"window_96_channels", 1, 88, 35, {9, 12}, {3, 3}, 1, 1, 1, 1, 1, Mish, Residual::After},
    {"window_one_wide", 3, 24, 40, {45, 1}, {3, 3}, 1, 1, 1, 1, 1, Clip, Residual::Before},
    {"window_one_line", 2, 8, 72, {300}, {3}, 1, 1, 1, 1, 1, Silu},
    {"window_strided", 2, 64, 264, {19, 18}, {3, 3}, 2},
    {"window_paired", 2, 32, 64, {22, 26}, {3, 3}, 2},
    {"window_dilated", 2, 40, 48, {15, 17}, {3, 3}, 1, 3},
    {"window_mostly_padding", 1, 200, 40, {26, 19}, {3, 3}, 1, 14, -1, -1, 1, Silu, Residual::Before},
    {"window_mostly_padding_strided", 3, 136, 72, {47, 30}, {4, 3}, 2, 11, 25, 9},
    {"window_beyond_the_input", 2, 136, 24, {9, 40}, {2, 2}, 1, 3, 12, 14},
    {"window_unpadded", 2, 24, 16, {14, 19}, {5, 3}, 1, 1, 0, 0},
    {"window_uneven_pads", 2, 48, 40, {11, 13}, {2, 4}, 1, 1, 0, 3},
    {"window_large_pads", 2, 16, 8, {6, 7}, {3, 3}, 1, 1, 4, 1, 1, None, Residual::None, {}, {}, false},
    {"window_column", 2, 64, 32, {13, 9}, {7, 1}, 1, 1, -1, -1, 1, GeluTanh},
    {"line", 3, 56, 40, {301}, {5}, 1, 2},
    {"volume", 2, 32, 32, {6, 9, 10}, {3, 3, 3}},
    {"volume_wide", 1, 128, 64, {4, 5, 7}, {3, 3, 3}},
    {"volume_strided", 2, 40, 24, {7, 8, 9}, {3, 2, 3}, 2},
    {"stem_7x7", 2, 4, 64, {38, 46}, {7, 7}, 2},
    {"stem_3x3", 2, 4, 32, {50, 64}, {3, 3}, 2, 1, 1, 1, 1, Silu},
    {"stem_even_pad", 1, 4, 24, {20, 28}, {4, 4}, 4, 1, 0, 0},
    {"stem_patches", 3, 4, 72, {50, 80}, {16, 16}, 16, 1, 0, 0, 1, None, Residual::Before},
    {"stem_odd_width", 2, 4, 40, {21, 23}, {5, 5}, 2},
    {"stem_8_channels", 2, 8, 40, {5, 9, 14}, {2, 3, 3}},
    {"stem_volume", 2, 4, 32, {7, 9, 12}, {3, 3, 3}},
    {"transposed", 2, 72, 64, {9, 7}, {2, 2}, 2, 1, 0, 0, 1, Relu, Residual::Before, {}, kSlice, true, true},
    {"transposed_volume", 2, 40, 32, {3, 4, 5}, {3, 3, 3}, 3, 1, 0, 0, 1, None, Residual::None, {}, kPlanes, true, true},
    {"depthwise_3", 2, 40, 40, {13, 15}, {3, 3}, 1, 1, 1, 1, 40, Clip, Residual::None, kSlice, kSlice},
    {"depthwise_3_strided", 2, 24, 24, {14, 17}, {3, 3}, 2, 1, 0, 1, 24, Silu, Residual::Before},
    {"depthwise_3_dilated", 1, 12, 12, {11, 9}, {3, 3}, 1, 2, 2, 2, 12, Relu, Residual::After, kSingle, kSingle},
    {"depthwise_5", 2, 16, 16, {9, 10}, {5, 5}, 1, 1, 2, 2, 16, Relu, Residual::None, kSingle, kPlanes},
    {"depthwise_5_strided", 1, 8, 8, {17, 19}, {5, 5}, 2, 1, 2, 2, 8},
    {"depthwise_7", 1, 20, 20, {8, 11}, {7, 7}, 1, 1, 3, 3, 20, None},
    {"depthwise_3_tiles", 3, 72, 72, {31, 37}, {3, 3}, 1, 1, 1, 1, 72, Gelu, Residual::After, kSpacedImages, kSlice},
    {"depthwise_5_tiles", 5, 48, 48, {7, 7}, {5, 5}, 1, 1, 2, 2, 48, HardSwish, Residual::Before},
    {"depthwise_7_tiles", 2, 40, 40, {19, 30}, {7, 7}, 1, 1, 3, 3, 40, Mish, Residual::Before},
    {"depthwise_7_wide", 3, 24, 24, {35, 67}, {7, 7}, 1, 1, 2, 5, 24, Silu, Residual::None, kSpacedImages, kSlice},
    {"depthwise_7_small", 5, 72, 72, {6, 9}, {7, 7}, 1, 1, 3, 3, 72, None},
    {"depthwise_5_to_planes", 3, 40, 40, {17, 13}, {5, 5}, 1, 1, 0, 2, 40, Clip, Residual::None, {}, kHalfPlanes},
    {"depthwise_7_strided", 2, 8, 8, {33, 18}, {7, 7}, 2, 1, 2, 3, 8, None, Residual::None, {}, kPlanes},
    {"depthwise_row", 2, 16, 16, {9, 23}, {1, 11}, 1, 1, -1, -1, 16, None},
    {"depthwise_row_3", 2, 12, 12, {5, 7}, {1, 3}, 1, 1, -1, -1, 12, Relu, Residual::After},
    {"depthwise_row_5", 3, 72, 72, {9, 14}, {1, 5}, 1, 1, -1, -1, 72, None},
    {"depthwise_row_7", 1, 20, 20, {4, 5}, {1, 7}, 1, 1, -1, -1, 20, Silu, Residual::None, kSingle, kPlanes},
    {"depthwise_column_3", 2, 12, 12, {7, 5}, {3, 1}, 1, 1, -1, -1, 12, Relu, Residual::Before, kSlice, kSlice},
    {"depthwise_column_5", 9, 136, 136, {31, 29}, {5, 1}, 1, 1, -1, -1, 136, HardSwish},
    {"depthwise_column_7", 1, 20, 20, {5, 3}, {7, 1}, 1, 1, -1, -1, 20, None, Residual::None, kSingle, kSingle},
    {"depthwise_multiplier", 2, 24, 48, {13, 12}, {5, 5}, 2, 1, 2, 2, 24, Silu},
    {"groups_of_2", 2, 24, 24, {11, 14}, {3, 3}, 1, 2, 2, 2, 12, Relu, Residual::After},
    {"groups_of_4", 3, 72, 72, {17, 21}, {3, 3}, 1, 1, 1, 1, 18, Relu, Residual::Before, kSlice, kSlice},
    {"groups_of_8", 5, 40, 40, {7, 7}, {3, 3}, 1, 1, 1, 1, 5, Sigmoid, Residual::None, kSpacedImages},
    {"groups_of_12", 1, 48, 48, {9, 10}, {3, 3}, 1, 1, 1, 1, 4, Clip},
    {"groups_of_16", 2, 80, 80, {19, 18}, {3, 3}, 2, 1, 1, 1, 5, LeakyRelu},
    {"groups_of_24", 2, 120, 120, {14, 9}, {3, 3}, 1, 1, 1, 1, 5, Relu, Residual::None, {}, kSingle},
    {"groups_of_64", 2, 128, 64, {8, 13}, {3, 3}, 1, 1, 1, 1, 2, None, Residual::None, {}, {}, false},
    {"groups_of_4_in_strips", 3, 72, 72, {17, 21}, {3, 3}, 1, 1, 1, 1, 18, Relu, Residual::None, kSlice, kSpacedImages},
    {"groups_of_8_strided", 5, 40, 40, {14, 8}, {3, 3}, 2, 1, 0, 1, 5, Silu},
    {"groups_of_16_unpadded", 3, 48, 48, {9, 35}, {3, 3}, 1, 1, 0, 0, 3, HardSwish},
    {"groups_of_24_strided", 3, 72, 72, {13, 15}, {3, 3}, 2, 1, 1, 1, 3, Relu, Residual::None, kSpacedImages, kSlice},
    {"groups_of_32_widening", 4, 64, 128, {7, 7}, {3, 3}, 1, 1, 2, 3, 2, Gelu},
    {"groups_of_1_9x9", 3, 24, 24, {14, 13}, {9, 9}, 1, 1, -1, -1, 24, Silu, Residual::None, kSlice, kSlice},
    {"groups_of_1_8x7_strided", 2, 16, 32, {19, 22}, {8, 7}, 2, 1, 3, 4, 16},
    {"groups_of_1_row", 3, 24, 24, {17, 9}, {1, 11}, 1, 1, -1, -1, 24, None},
    {"groups_of_2_short_row", 3, 40, 40, {5, 29}, {1, 7}, 2, 1, -1, -1, 20},
    {"groups_of_48", 2, 96, 96, {10, 6}, {3, 3}, 2, 1, 1, 1, 2},
    {"groups_of_64_in_tiles", 3, 192, 192, {14, 13}, {3, 3}, 1, 1, 1, 1, 3, Silu, Residual::After, kSlice, kSpacedImages},
    {"groups_of_128_strided", 2, 256, 256, {23, 21}, {3, 3}, 2, 1, 1, 1, 2, Relu, Residual::Before},
    {"groups_of_32_in_a_volume", 2, 96, 96, {3, 5, 6}, {2, 2, 3}, 1, 1, 0, 1, 3},
    {"pointwise_groups_of_16", 3, 96, 96, {9, 11}, {1, 1}, 1, 1, 0, 0, 6, None, Residual::None, {}, kSlice},
    {"pointwise_groups_widening", 2, 64, 192, {7, 13}, {1, 1}, 1, 1, 0, 0, 8, Relu, Residual::Before, kSlice},
    {"pointwise_groups_in_one_set", 2, 32, 64, {5, 6}, {1, 1}, 1, 1, 0, 0, 2, Silu, Residual::None, {}, kSingle},
    {"groups_of_72", 2, 216, 120, {9, 11}, {3, 3}, 1, 1, 1, 1, 3, Silu, Residual::After, kSlice, kSlice},
    {"groups_pointwise", 2, 96, 192, {15, 14}, {1, 1}, 1, 1, 0, 0, 3},
    {"groups_on_a_line", 2, 32, 16, {150}, {4}, 3, 1, 1, 2, 4},
    {"depthwise_odd_channels", 2, 7, 21, {9, 8}, {3, 2}, 1, 1, 1, 1, 7},
    {"grouped_volume", 2, 12, 9, {4, 5, 6}, {3, 3, 3}, 2, 1, 1, 1, 3, Sigmoid, Residual::After, kPlanes, kPlanes},

    {"int8_pointwise", 1, 64, 64, {8, 8}, {1, 1}, 1, 1, 0, 0, 1, Relu, Residual::None, kUnsigned, kUnsigned},
    {"int8_pointwise_deep", 1, 2064, 48, {7, 7}, {1, 1}, 1, 1, 0, 0, 1, Clip, Residual::Before, kUnsigned, kSigned},
    {"int8_pointwise_wide", 3, 144, 304, {19, 13}, {1, 1}, 1, 1, 0, 0, 1, Silu, Residual::After, kSignedSlice, kSignedSlice},
    {"int8_pointwise_expanding", 3, 64, 208, {23, 21}, {1, 1}, 1, 1, 0, 0, 1, Relu, Residual::Before, kUnsigned, kUnsigned, true, false, kSigned},
    {"int8_pointwise_narrow", 2, 16, 24, {37, 41}, {1, 1}, 1, 1, 0, 0, 1, None, Residual::Before, kSigned, kUnsigned, true, false, {}, 131},
    {"int8_pointwise_odd_slice", 2, 96, 72, {9, 13}, {1, 1}, 1, 1, 0, 0, 1, Silu, Residual::Before, kUnsignedSlice, kOddSlice, true, false, {}, 15},
    {"int8_pointwise_strided", 2, 80, 144, {15, 14}, {1, 1}, 2, 1, 0, 0, 1, Gelu, Residual::None, kSigned, kSigned, true, false, {}, -100},
    {"int8_pointwise_to_half", 2, 128, 80, {15, 14}, {1, 1}, 1, 1, 0, 0, 1, Relu, Residual::Before, kUnsigned, kHalf, true, false, kUnsigned},
    {"int8_pointwise_adding_half", 2, 32, 128, {15, 14}, {1, 1}, 1, 1, 0, 0, 1, Relu, Residual::After, kSigned, kSigned, true, false, kHalf},
    {"int8_pointwise_one_pixel", 5, 208, 1000, {1, 1}, {1, 1}, 1, 1, 0, 0, 1, None, Residual::None, kUnsigned, kSingle},
    {"int8_pointwise_odd_planes", 2, 32, 3, {5, 9, 11}, {1, 1, 1}, 1, 1, 0, 0, 1, Sigmoid, Residual::Before, kSigned, kSignedPlanes},
    {"int8_window", 3, 64, 80, {17, 21}, {3, 3}, 1, 1, 1, 1, 1, Silu, Residual::After, kSignedSlice, kSignedSlice},
    {"int8_window_deep", 1, 384, 144, {7, 7}, {3, 3}, 1, 1, 1, 1, 1, Relu, Residual::Before, kUnsigned, kSigned, true, false, {}, -7},
    {"int8_window_32_channels", 2, 32, 32, {33, 39}, {3, 3}, 1, 1, 1, 1, 1, Silu, Residual::After, kSignedSlice, kSigned},
    {"int8_window_16_channels", 2, 16, 64, {14, 19}, {5, 3}, 1, 1, 0, 0, 1, LeakyRelu, Residual::None, kUnsigned, kSigned, false},
    {"int8_window_mish", 1, 48, 96, {9, 12}, {3, 3}, 1, 2, -1, -1, 1, Mish, Residual::After, kSigned, kSigned},
    {"int8_window_mostly_padding", 2, 272, 48, {25, 23}, {3, 3}, 1, 12, -1, -1, 1, Relu, Residual::None, kUnsigned, kSigned},
    {"int8_window_paired", 2, 32, 64, {22, 26}, {3, 3}, 2, 1, 1, 1, 1, Silu, Residual::None, kSigned, kSigned},
    {"int8_volume", 2, 32, 32, {6, 9, 10}, {3, 3, 3}, 1, 1, 1, 1, 1, Relu, Residual::None, kUnsigned, kUnsigned},
    {"int8_stem_7x7", 2, 4, 64, {38, 44}, {7, 7}, 2, 1, 3, 3, 1, Relu, Residual::None, kSigned, kUnsigned},
    {"int8_stem_3x3", 2, 4, 32, {50, 64}, {3, 3}, 2, 1, 1, 1, 1, Silu, Residual::None, kUnsigned, kSigned},
    {"int8_stem_unstrided", 1, 4, 10, {13, 20}, {3, 3}, 1, 1, 1, 1, 1, Relu, Residual::None, kSigned, kHalf},
    {"int8_stem_patches", 1, 4, 24, {20, 28}, {4, 4}, 4, 1, 0, 0, 1, None, Residual::None, kSigned, kSigned},
    {"int8_stem_odd_width", 2, 4, 48, {21, 23}, {5, 5}, 2, 1, 2, 2, 1, Relu, Residual::None, kSigned, kUnsigned},
    {"int8_odd_channels", 1, 67, 5, {6, 5}, {3, 3}, 1, 1, 1, 1, 1, None, Residual::After, kUnsigned, kSigned},
    {"int8_depthwise", 2, 40, 40, {13, 15}, {3, 3}, 1, 1, 1, 1, 40, Clip, Residual::None, kSigned, kUnsigned},
    {"int8_depthwise_strided", 2, 24, 24, {14, 17}, {3, 3}, 2, 1, 0, 1, 24, Silu, Residual::Before, kUnsigned, kHalf},
    {"int8_grouped", 1, 8, 8, {9, 10}, {5, 5}, 1, 1, 2, 2, 4, Relu, Residual::None, kSigned, kUnsigned},
    {"int8_groups_of_64", 2, 192, 192, {9, 10}, {3, 3}, 1, 1, 1, 1, 3, Relu, Residual::Before, kSigned, kUnsigned},
    {"half_to_int8_window", 2, 40, 72, {11, 13}, {3, 3}, 1, 1, 1, 1, 1, Silu, Residual::After, kHalf, kSignedSlice, true, false, kHalf, 3},
    {"half_to_int8_adding_int8", 2, 40, 72, {11, 13}, {1, 1}, 1, 1, 0, 0, 1, Relu, Residual::Before, kHalf, kUnsigned},
    {"half_to_int8_two_rows", 2, 600, 20, {1, 1}, {1, 1}, 1, 1, 0, 0, 1, Relu, Residual::Before, kHalf, kUnsigned},
    {"half_to_int8_depthwise", 2, 40, 40, {13, 15}, {3, 3}, 1, 1, 1, 1, 40, Clip, Residual::None, kHalf, kUnsigned},
    {"half_to_int8_depthwise_5", 1, 6, 6, {9, 10}, {5, 5}, 1, 1, 2, 2, 6, None, Residual::Before, kHalf, kSigned},

    {"fp8_pointwise", 1, 64, 64, {8, 8}, {1, 1}, 1, 1, 0, 0, 1, Relu, Residual::None, kFloat8, kFloat8},
    {"fp8_pointwise_deep", 1, 2064, 48, {7, 7}, {1, 1}, 1, 1, 0, 0, 1, None, Residual::Before, kFloat8, kHalf},
    {"fp8_pointwise_wide", 3, 272, 400, {19, 13}, {1, 1}, 1, 1, 0, 0, 1, Gelu, Residual::None, kFloat8Slice, kFloat8Slice},
    {"fp8_pointwise_wide_to_half", 2, 144, 392, {19, 13}, {1, 1}, 1, 1, 0, 0, 1, Silu, Residual::After, kFloat8, kSlice},
    {"fp8_pointwise_adding_half", 2, 32, 136, {15, 14}, {1, 1}, 1, 1, 0, 0, 1, Clip, Residual::Before, kFloat8, kFloat8, true, false, kHalf},
    {"fp8_pointwise_to_float", 5, 208, 1000, {1, 1}, {1, 1}, 1, 1, 0, 0, 1, None, Residual::Before, kFloat8, kSingle},
    {"fp8_window", 3, 64, 80, {17, 21}, {3, 3}, 1, 1, 1, 1, 1, Silu, Residual::None, kFloat8Slice, kFloat8},
    {"fp8_window_16_channels", 2, 16, 64, {14, 19}, {5, 3}, 1, 1, 0, 0, 1, LeakyRelu, Residual::None, kFloat8, kHalf, false},
    {"fp8_window_mish", 1, 48, 35, {9, 12}, {3, 3}, 2, 2, -1, -1, 1, Mish, Residual::After, kFloat8, kFloat8, true, false, kSingle},
    {"fp8_odd_channels", 1, 67, 5, {6, 5}, {3, 3}, 1, 1, 1, 1, 1, None, Residual::None, kFloat8, kFloat8},
  };
  return all;
}
// clang-format on

// The float16 cases, but for wide groups, which a library may have to take. Their values are exact
// in TF32 too.
std::vector<Case> casesInFloat32(bool tf32) {
  std::vector<Case> all;
  for (Case c : cases()) {
    const bool hasWideGroups = c.groups > 1 && c.inputChannels > 32 * c.groups;
    if (hasWideGroups || c.input.type != ElementType::Float16 || c.added ||
        (c.output.type != ElementType::Float16 && c.output.type != ElementType::Float32)) {
      continue;
    }
    c.input.type = c.output.type = ElementType::Float32;
    c.tf32 = tf32;
    all.push_back(c);
  }
  return all;
}

// The cases that read float16, with BF16 in its place.
std::vector<Case> casesInBFloat() {
  std::vector<Case> all;
  for (const Case& inHalf : cases()) {
    if (inHalf.input.type != ElementType::Float16 || inHalf.added) continue;
    const Case c = inBFloat(inHalf);
    if (c.output.type == c.input.type || c.output.type == ElementType::Float32) all.push_back(c);
  }
  return all;
}

void checkVariants(const Gpu& gpu, const Example& example, bool backwards) {
  const Case& c = example.c;
  const auto input = upload(example.input.stored());
  const auto residual = upload(example.residual.stored());
  const auto bias = upload(example.bias);
  const auto scales = upload(example.scales);
  std::vector<uint8_t> found(example.output.bytes);
  const auto output = upload(found);
  // Going backwards, it also overwrites the residual where that lies as the output does.
  const bool inPlace = backwards && c.residual != Residual::None && !c.added;
  const void* added = inPlace ? output.get() : residual.get();
  const Epilogue epilogue{
      c.bias ? static_cast<const float*>(bias.get()) : nullptr,
      c.activation,
      kLow,
      kHigh,
      example.residual.view.at(c.residual == Residual::None ? nullptr : added),
      c.residual == Residual::After,
      example.input.isEightBit() ? static_cast<const float*>(scales.get()) : nullptr,
      kResidualStep,
      kOutputStep,
      c.zeroPoint};
  std::map<std::string, std::shared_ptr<void>> packings;
  for (const ConvolutionVariant& variant :
       convolutionVariants(gpu, example.problem(), kEveryVariant)) {
    SCOPED_TRACE(variant.name);
    std::shared_ptr<void>& weights = packings[variant.weights.form];
    if (!weights) weights = upload(packed(variant.weights, example.weightsToPack()));
    ASSERT_EQ(inPlace
                  ? cudaMemcpy(output.get(), residual.get(), found.size(), cudaMemcpyDeviceToDevice)
                  : cudaMemset(output.get(), HostTensor::kPoison, found.size()),
              cudaSuccess);
    ASSERT_EQ(
        variant.launch({input.get(), weights.get(), output.get(), epilogue, backwards}, nullptr),
        cudaSuccess);
    ASSERT_EQ(cudaMemcpy(found.data(), output.get(), found.size(), cudaMemcpyDeviceToHost),
              cudaSuccess);
    EXPECT_EQ(example.faultIn(found), "");
  }
}

class ConvolutionKernels : public testing::TestWithParam<Case> {};

TEST_P(ConvolutionKernels, OfferAFewVariantsWithDistinctNames) {
  const Example example{GetParam()};
  const std::vector<ConvolutionVariant> variants = convolutionVariants(kH100, example.problem());
  std::set<std::string> names;
  for (const ConvolutionVariant& variant : variants) names.insert(variant.name);
  EXPECT_GE(variants.size(), 1U);
  EXPECT_LE(variants.size(), kUsualVariantCount);
  EXPECT_EQ(names.size(), variants.size());
}

class ConvolutionKernelsOnGpu : public OnGpu<Case> {
 protected:
  void skipUnlessTheCardHas(ElementType type) {
    const int needed = type == ElementType::Float8 ? 89 : type == ElementType::BFloat16 ? 80 : 0;
    if (whole.architecture < needed) GTEST_SKIP() << "it needs sm_" << needed;
  }
};

TEST_P(ConvolutionKernelsOnGpu, MatchAPlainLoop) {
  Example example{GetParam()};
  skipUnlessTheCardHas(GetParam().input.type);
  if (IsSkipped()) return;
  example.invent();
  example.solve();
  checkVariants(whole, example, false);
  checkVariants(narrow, example, true);
}

TEST_P(ConvolutionKernelsOnGpu, MatchAPlainLoopAsOnAnOlderCard) {
  Example example{GetParam()};
  skipUnlessTheCardHas(GetParam().input.type);
  if (IsSkipped()) return;
  if (example.input.isFloat8()) older.architecture = 89;
  example.invent();
  example.solve();
  checkVariants(older, example, false);
  checkVariants(older, example, true);
}

using Overflow = OnGpu<Case>;

// A detector adds the largest float to the anchors that it does not want.
TEST_P(Overflow, IsReportedForAnInfinityAndNotForLargeValues) {
  Example example{GetParam()};
  example.invent();
  const auto input = upload(example.input.stored());
  const auto output = upload(example.output.stored());
  for (const float added : {std::numeric_limits<float>::max(), INFINITY}) {
    std::ranges::fill(example.residual.values, added);
    const auto residual = upload(example.residual.stored());
    for (const Gpu& gpu : {whole, older}) {
      for (const ConvolutionVariant& variant : convolutionVariants(gpu, example.problem())) {
        const auto weights = upload(packed(variant.weights, example.weights));
        const auto report = upload(std::vector<uint32_t>{0});
        Epilogue epilogue{.residual = example.residual.view.at(residual.get())};
        epilogue.notFinite = static_cast<uint32_t*>(report.get());
        ASSERT_EQ(variant.launch({input.get(), weights.get(), output.get(), epilogue}, nullptr),
                  cudaSuccess);
        uint32_t reported = 0;
        ASSERT_EQ(cudaMemcpy(&reported, report.get(), sizeof reported, cudaMemcpyDeviceToHost),
                  cudaSuccess);
        EXPECT_EQ(reported != 0, std::isinf(added)) << variant.name;
      }
    }
  }
}

std::vector<Case> overflowCases() {
  const auto adding = [](const char* name, int outputs, const Storage& input) {
    return Case{.name = name,
                .batch = 1,
                .inputChannels = 64,
                .outputChannels = outputs,
                .sizes = {300, 1},
                .taps = {1, 1},
                .activation = Activation::None,
                .residual = Residual::Before,
                .input = input,
                .output = kSingle};
  };
  return {adding("boxes", 4, kHalf), adding("wide", 72, kHalf), adding("float32", 72, kSingle)};
}

INSTANTIATE_TEST_SUITE_P(, Overflow, testing::ValuesIn(overflowCases()),
                         [](const auto& info) { return info.param.name; });
INSTANTIATE_TEST_SUITE_P(, ConvolutionKernels, testing::ValuesIn(cases()),
                         [](const auto& info) { return info.param.name; });
INSTANTIATE_TEST_SUITE_P(, ConvolutionKernelsOnGpu, testing::ValuesIn(cases()),
                         [](const auto& info) { return info.param.name; });
INSTANTIATE_TEST_SUITE_P(Float32, ConvolutionKernels, testing::ValuesIn(casesInFloat32(false)),
                         [](const auto& info) { return info.param.name; });
INSTANTIATE_TEST_SUITE_P(Float32, ConvolutionKernelsOnGpu, testing::ValuesIn(casesInFloat32(false)),
                         [](const auto& info) { return info.param.name; });
INSTANTIATE_TEST_SUITE_P(Tf32, ConvolutionKernelsOnGpu, testing::ValuesIn(casesInFloat32(true)),
                         [](const auto& info) { return info.param.name; });
INSTANTIATE_TEST_SUITE_P(Bf16, ConvolutionKernelsOnGpu, testing::ValuesIn(casesInBFloat()),
                         [](const auto& info) { return info.param.name; });

TEST(ConvolutionWeights, RoundToTheNearestHalf) {
  const Case pointwise{"", 1, 64, 512, {1, 1}, {1, 1}};
  const WeightPacking packing = convolutionVariants(kH100, Example{pointwise}.problem())[0].weights;
  std::vector<float> weights = {0.0F, -0.0F, 65504, 65519.9F, 65520, 1e9F, -INFINITY, 2049, 2051};
  std::mt19937 engine(5);
  std::uniform_real_distribution<float> uniform(-1, 1);
  while (weights.size() < size_t{64} * 512) {
    weights.push_back(std::ldexp(uniform(engine), static_cast<int>(engine() % 46) - 27));
  }
  std::multiset<uint16_t> expected;
  for (const float weight : weights) expected.insert(toFloat16(weight));
  std::vector<uint16_t> found(packing.bytes / 2);
  packing.pack(weights.data(), found.data());
  EXPECT_TRUE(std::multiset<uint16_t>(found.begin(), found.end()) == expected);
}

TEST(ConvolutionVariants, HaveLargeTilesFromAmpereOn) {
  const auto firstOn = [](const Gpu& gpu, const Storage& storage) {
    const Case large{.batch = 2,
                     .inputChannels = 128,
                     .outputChannels = 128,
                     .sizes = {40, 40},
                     .taps = {3, 3},
                     .input = storage,
                     .output = storage};
    return convolutionVariants(gpu, Example{large}.problem()).at(0).name;
  };
  for (const Storage& storage : {kHalf, kSigned}) {
    EXPECT_TRUE(firstOn(kRtx3090, storage).starts_with("mma_async_"));
    EXPECT_TRUE(firstOn({120, 170, 99 << 10}, storage).starts_with("mma_async_"));
    EXPECT_FALSE(firstOn({75, 40, 64 << 10}, storage).starts_with("mma_async_"));
  }
}

TEST(ConvolutionVariants, SkipPaddingWhereThereIsMuch) {
  const auto skipsAt = [](int dilation) {
    const Case layer{"", 1, 512, 256, {64, 64}, {3, 3}, 1, dilation};
    return std::ranges::any_of(
        convolutionVariants(kH100, Example{layer}.problem()),
        [](const auto& variant) { return variant.name.find("_inside") != std::string::npos; });
  };
  EXPECT_FALSE(skipsAt(1));
  EXPECT_TRUE(skipsAt(24));
}

TEST(ConvolutionVariants, RefuseTensorsBeyond32BitOffsets) {
  const Case pointwise{"", 2, 64, 64, {4, 4}, {1, 1}};
  ConvolutionProblem problem = Example{pointwise}.problem();
  problem.input.strides[0] = int64_t{1} << 31;
  EXPECT_TRUE(convolutionVariants(kH100, problem).empty());
}

}  // namespace
}  // namespace saker::kernels
