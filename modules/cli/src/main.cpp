// The `saker` program: its commands, its output and its exit status.
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "doctor.hpp"
#include "predict.hpp"
#include "reports.hpp"

namespace saker::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kWrongUsage = 2;

using File = std::unique_ptr<FILE, int (*)(FILE*)>;

void writeAll(const File& file, const std::string& content, const std::string& name) {
  const bool written =
      file && std::fwrite(content.data(), 1, content.size(), file.get()) == content.size() &&
      std::fflush(file.get()) == 0;
  if (!written) fail("cannot write ", name, ": ", std::generic_category().message(errno));
}

// OpenCV's logger and other libraries print to standard output, where they would break the JSON. So
// the result alone gets that stream, and whatever else is printed goes to standard error.
File takeStandardOutput() {
  File result(fdopen(dup(STDOUT_FILENO), "w"), std::fclose);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  return result;
}

std::string runCommand(Model& model, const Arguments& arguments) {
  model.setInputs(Model::Values::Given);
  model.forward();
  model.writeOutputs(arguments.outDir);
  return listOutputs(model);
}

std::string benchCommand(Model& model, const Arguments& arguments) {
  const Benchmark result = benchmark(model, arguments);
  if (!arguments.outDir.empty()) model.writeOutputs(arguments.outDir);
  return arguments.json ? toJson(result) : toText(result);
}

std::string inspectCommand(Model& model, const Arguments& arguments) {
  // What FP16 widens depends on the frame.
  const bool runs = !arguments.inputs.empty() && model.canTune() &&
                    (model.precision() == Precision::Fp16 || model.precision() == Precision::Int8 ||
                     model.precision() == Precision::Fp8);
  if (runs) {
    model.setInputs(Model::Values::Given);
    model.forward();
  }
  const PlanInfo plan = runs ? model.context().plan() : model.plan();
  if (arguments.dot) return plan.graphviz;
  return arguments.json ? toJson(plan) : toText(plan);
}

std::string profileCommand(Model& model, const Arguments& arguments) {
  model.refuseAsOutput(arguments.trace);
  const Profile result = profile(model);
  if (!arguments.outDir.empty()) model.writeOutputs(arguments.outDir);
  if (!arguments.trace.empty()) {
    const std::string trace = toTrace(result);
    const File file(std::fopen(arguments.trace.c_str(), "w"), std::fclose);
    writeAll(file, trace, text("'", arguments.trace, "'"));
  }
  return arguments.json ? toJson(result) : toText(result);
}

std::string buildCommand(Model& model, const Arguments& arguments) {
  if (model.canTune()) {
    model.setInputs(Model::Values::Given);
    model.forward();
  }
  model.save(arguments.engineFile);
  return text(arguments.engineFile, ": ", toString(model.precision()), ", ",
              model.canTune() ? "tuned on " + model.engine().deviceInfo().name
                              : "not tuned, which needs a GPU and the inputs' shapes",
              "\n");
}

std::string execute(const Arguments& arguments) {
  Model model(arguments);
  const std::string errors =
      model.errorReport() ? toText(*model.errorReport(), model.precision()) : "";
  if (arguments.command != Command::Build) std::fputs(errors.c_str(), stderr);
  switch (arguments.command) {
    case Command::Run:
      return runCommand(model, arguments);
    case Command::Bench:
      return benchCommand(model, arguments);
    case Command::Inspect:
      return inspectCommand(model, arguments);
    case Command::Profile:
      return profileCommand(model, arguments);
    case Command::Build:
      return errors + buildCommand(model, arguments);
    case Command::Predict:
    case Command::Doctor:
      break;
  }
  fail("unknown command");
}

}  // namespace
}  // namespace saker::cli

int main(int argc, char** argv) {
  using namespace saker::cli;
  try {
    if (const std::optional<Arguments> arguments = parseArguments(argc, argv)) {
      const File output = takeStandardOutput();
      const auto print = [&](const std::string& part) {
        writeAll(output, part, "to standard output");
      };
      if (arguments->command == Command::Predict) return predict(*arguments, print) ? 0 : kFailed;
      if (arguments->command == Command::Doctor) {
        const Diagnosis diagnosis = diagnose();
        print(diagnosis.report);
        return diagnosis.isSound ? 0 : kFailed;
      }
      print(execute(*arguments));
    }
    return 0;
  } catch (const UsageError& error) {
    std::fprintf(stderr, "saker: %s\nRun with --help for the options.\n", error.what());
    return kWrongUsage;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "saker: %s\n", error.what());
    return kFailed;
  }
}
