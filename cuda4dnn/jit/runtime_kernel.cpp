// Kernels that NVRTC compiles from source.
#include "jit/runtime_kernel.hpp"

#include <nvrtc.h>

#include <algorithm>
#include <array>

#include "context.hpp"
#include "csl/check.hpp"

namespace saker::cuda {

static void checkStatus(nvrtcResult status, std::string_view call) {
  if (status != NVRTC_SUCCESS) failCall(call, nvrtcGetErrorString(status));
}

namespace {

nvrtcResult destroyProgram(nvrtcProgram program) { return nvrtcDestroyProgram(&program); }

int newestKnownUpTo(int architecture) {
  int count = 0;
  SAKER_CHECK(nvrtcGetNumSupportedArchs(&count));
  std::vector<int> known(count);
  SAKER_CHECK(nvrtcGetSupportedArchs(known.data()));
  std::erase_if(known, [&](int each) { return each > architecture; });
  require(!known.empty(), "NVRTC does not compile for sm_", architecture);
  return std::ranges::max(known);
}

std::string readText(nvrtcProgram program, nvrtcResult (*getSize)(nvrtcProgram, size_t*),
                     nvrtcResult (*get)(nvrtcProgram, char*)) {
  size_t size = 0;
  checkStatus(getSize(program, &size), "reading from NVRTC");
  std::string result(size, '\0');
  checkStatus(get(program, result.data()), "reading from NVRTC");
  return result;
}

std::string cachedCode(const Context& context, const std::string& source) {
  int major = 0;
  int minor = 0;
  SAKER_CHECK(nvrtcVersion(&major, &minor));
  const int architecture = context.deviceArchitecture();
  const std::string key = text("NVRTC ", major, ".", minor, " for sm_", architecture, "\n", source);
  if (std::optional<std::string> code = context.disk().find(key)) return std::move(*code);
  std::string code = compileKernel(source, architecture);
  context.disk().store(key, code);
  return code;
}

}  // namespace

std::string compileKernel(const std::string& source, int architecture) {
  nvrtcProgram program = nullptr;
  SAKER_CHECK(nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr));
  const Owned<nvrtcProgram, destroyProgram> owner(program);
  const int known = newestKnownUpTo(architecture);
  const bool native = known == architecture;
  const std::string target = text("--gpu-architecture=", native ? "sm_" : "compute_", known);
  // Unfused multiplications round as the CPU's do, which matters before a Floor or a comparison.
  const std::array options{target.c_str(), "--std=c++17", "--fmad=false", "--disable-warnings",
                           "--device-as-default-execution-space"};
  const nvrtcResult status = nvrtcCompileProgram(program, options.size(), options.data());
  if (status != NVRTC_SUCCESS) {
    const std::string log = readText(program, nvrtcGetProgramLogSize, nvrtcGetProgramLog);
    failCall("nvrtcCompileProgram", text(nvrtcGetErrorString(status), "\n", log.c_str()));
  }
  return native ? readText(program, nvrtcGetCUBINSize, nvrtcGetCUBIN)
                : readText(program, nvrtcGetPTXSize, nvrtcGetPTX);
}

std::shared_ptr<const RuntimeKernel> RuntimeKernel::get(Context& context, std::string_view prelude,
                                                        const std::string& body) {
  return context.objects().get<RuntimeKernel>(body, [&] {
    return std::make_shared<RuntimeKernel>(cachedCode(context, text(prelude, body)), context.gpu());
  });
}

std::shared_ptr<const RuntimeKernel> RuntimeKernel::find(Context& context,
                                                         const std::string& body) {
  return context.objects().find<RuntimeKernel>(body);
}

RuntimeKernel::RuntimeKernel(std::string code, const kernels::Gpu& gpu) : code_(std::move(code)) {
  cudaLibrary_t library = nullptr;
  SAKER_CHECK(
      cudaLibraryLoadData(&library, code_.data(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  library_.reset(library);
  SAKER_CHECK(cudaLibraryGetKernel(&kernel_, library, "run"));
  // Asking loads the kernel now rather than in the middle of a run.
  cudaFuncAttributes facts{};
  SAKER_CHECK(cudaFuncGetAttributes(&facts, static_cast<const void*>(kernel_)));
  startsEarly_ = kernels::mayStartEarly(gpu, facts);
}

void RuntimeKernel::launch(cudaStream_t stream, unsigned blocks, unsigned threads,
                           std::span<void*> arguments) const {
  cudaLaunchAttribute early{};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{blocks, threads, 0, stream, &early, startsEarly_ ? 1U : 0U};
  SAKER_CHECK(cudaLaunchKernelExC(&config, kernel_, arguments.data()));
}

}  // namespace saker::cuda
