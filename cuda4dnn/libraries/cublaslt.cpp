// cuBLASLt is column-major, so it is asked for the transposed product: right' x left'.
#include "libraries/cublaslt.hpp"

#include "context.hpp"
#include "libraries/cublaslt_check.hpp"
#include "tuner/step_key.hpp"

namespace saker::cuda {
namespace {

using Algorithms = std::vector<cublasLtMatmulHeuristicResult_t>;

constexpr uint64_t kMostWorkspaceBytes = uint64_t{32} << 20;

Layout transposed(const Layout& matrix) { return matrix.transposed({0, 2, 1}); }

cudaDataType dataTypeOf(DType type) {
  if (type == DType::UInt8) return CUDA_R_8F_E4M3;
  if (type == DType::BFloat16) return CUDA_R_16BF;
  return type == DType::Float16 ? CUDA_R_16F : CUDA_R_32F;
}

// Describes the memory as it lies, with the contiguous axis as the rows.
void describeMatrix(cublasLtMatrixLayoutOpaque_t& description, const Layout& matrix) {
  const Layout stored = isRowMajor(matrix) ? matrix : transposed(matrix);
  const int64_t length = stored.shape[2];
  const int64_t pitch = stored.shape[1] == 1 ? length : stored.strides[1];
  SAKER_CHECK(cublasLtMatrixLayoutInit(&description, dataTypeOf(matrix.type), length,
                                       stored.shape[1], pitch));
  if (matrix.shape[0] == 1) return;
  require(matrix.shape[0] <= INT32_MAX, "too many matrices for cuBLASLt: ", matrix.shape);
  const auto set = [&](cublasLtMatrixLayoutAttribute_t attribute, auto value) {
    SAKER_CHECK(cublasLtMatrixLayoutSetAttribute(&description, attribute, &value, sizeof(value)));
  };
  set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(matrix.shape[0]));
  set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrix.strides[0]);
}

cublasLtEpilogue_t epilogueOf(const LtProduct& product) {
  switch (product.activation) {
    case LtProduct::Activation::Relu:
      return product.bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
    case LtProduct::Activation::GeluTanh:
      return product.bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
    default:
      return product.bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
  }
}

const Placement& addendOf(const LtProduct& product) {
  return product.residual ? *product.residual : product.output;
}

// Made for each launch, as it holds the bias's address. These structs own nothing.
struct Description {
  cublasLtMatmulDescOpaque_t operation{};
  cublasLtMatrixLayoutOpaque_t a{};
  cublasLtMatrixLayoutOpaque_t b{};
  cublasLtMatrixLayoutOpaque_t c{};
  cublasLtMatrixLayoutOpaque_t d{};

  Description(const LtProduct& product, const void* bias) {
    SAKER_CHECK(cublasLtMatmulDescInit(
        &operation, product.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F));
    const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
      SAKER_CHECK(cublasLtMatmulDescSetAttribute(&operation, attribute, &value, sizeof(value)));
    };
    set(CUBLASLT_MATMUL_DESC_TRANSA, isRowMajor(product.right.layout) ? CUBLAS_OP_N : CUBLAS_OP_T);
    set(CUBLASLT_MATMUL_DESC_TRANSB, isRowMajor(product.left.layout) ? CUBLAS_OP_N : CUBLAS_OP_T);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogueOf(product));
    if (bias != nullptr) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
    describeMatrix(a, product.right.layout);
    describeMatrix(b, product.left.layout);
    Layout addend = addendOf(product).layout;
    if (product.left.layout.type == DType::UInt8) {
      set(CUBLASLT_MATMUL_DESC_FAST_ACCUM, int8_t{1});
      if (product.bias) set(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, int32_t{CUDA_R_16F});
      if (product.outputFactor)
        set(CUBLASLT_MATMUL_DESC_D_SCALE_POINTER, product.outputFactor.get());
      addend.type = DType::Float16;
    }
    describeMatrix(c, addend);
    describeMatrix(d, product.output.layout);
  }
};

// Of every row of every matrix, in bytes.
uint32_t alignmentOf(const Placement& matrix) {
  uint64_t bits = matrix.alignment;
  for (int axis = 0; axis < matrix.layout.rank(); ++axis) {
    const int64_t stride = matrix.layout.strides[axis];
    if (matrix.layout.shape[axis] > 1 && stride > 1) bits |= stride * sizeOf(matrix.layout.type);
  }
  return static_cast<uint32_t>(bits & -bits);
}

Algorithms findAlgorithms(cublasLtHandle_t handle, const LtProduct& product) {
  cublasLtMatmulPreferenceOpaque_t preference{};
  SAKER_CHECK(cublasLtMatmulPreferenceInit(&preference));
  const auto set = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    SAKER_CHECK(
        cublasLtMatmulPreferenceSetAttribute(&preference, attribute, &value, sizeof(value)));
  };
  set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMostWorkspaceBytes);
  // The other ways to add up a split inner axis round to the output's type on the way.
  set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignmentOf(product.right));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignmentOf(product.left));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignmentOf(addendOf(product)));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignmentOf(product.output));

  Description description(product, nullptr);
  Algorithms algorithms(kMostLtAlgorithms);
  int found = 0;
  const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
      handle, &description.operation, &description.a, &description.b, &description.c,
      &description.d, &preference, kMostLtAlgorithms, algorithms.data(), &found);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return {};
  checkStatus(status, "cublasLtMatmulAlgoGetHeuristic");
  algorithms.resize(found);
  return algorithms;
}

std::string keyOf(const LtProduct& product) {
  std::string key = text("cuBLASLt ", static_cast<int>(epilogueOf(product)),
                         product.tf32 ? " tf32" : "", product.residual ? " residual" : "");
  for (const Placement* matrix :
       {&product.left, &product.right, &addendOf(product), &product.output}) {
    key += text(" ", cuda::keyOf(matrix->layout), matrix->alignment);
  }
  return key;
}

}  // namespace

bool isRowMajor(const Layout& matrix) {
  const auto& [type, sizes, strides] = matrix;
  return (sizes[2] == 1 || strides[2] == 1) && (sizes[1] == 1 || strides[1] >= sizes[2]) &&
         (sizes[0] == 1 || strides[0] >= 0);
}

bool isMatrix(const Layout& matrix) { return isRowMajor(matrix) || isRowMajor(transposed(matrix)); }

std::optional<Kernel> ltKernel(Context& context, const LtProduct& product, size_t algorithm) {
  cublasLtHandle_t handle = context.libraries().cublasLt();
  const auto algorithms = context.objects().get<Algorithms>(keyOf(product), [&] {
    return std::make_shared<Algorithms>(findAlgorithms(handle, product));
  });
  require(algorithm > 0 || !algorithms->empty(), "cuBLASLt has no algorithm");
  if (algorithm >= algorithms->size()) return std::nullopt;
  const cublasLtMatmulHeuristicResult_t chosen = (*algorithms)[algorithm];
  const auto run = [handle, product, chosen](const Launch& launch, cudaStream_t stream) {
    Description description(product, product.bias ? launch.inputs[2] : nullptr);
    const float addendScale = product.residual ? 1 : 0;
    const void* unread = product.outputFactor ? nullptr : launch.outputs[0];
    const void* addend = product.residual ? launch.inputs.back() : unread;
    SAKER_CHECK(cublasLtMatmul(handle, &description.operation, &product.scale, launch.inputs[1],
                               &description.a, launch.inputs[0], &description.b, &addendScale,
                               addend, &description.c, launch.outputs[0], &description.d,
                               &chosen.algo, launch.workspace, chosen.workspaceSize, stream));
  };
  return Kernel{.run = run,
                .workspaceBytes = chosen.workspaceSize,
                .mayLoseNan = product.activation == LtProduct::Activation::Relu};
}

}  // namespace saker::cuda
