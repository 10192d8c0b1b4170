// The command line's grammar and help. Only this file includes CLI11.
#include "arguments.hpp"

#include <CLI/CLI.hpp>

#include "notation/notation.hpp"

namespace saker::cli {
namespace {

void addRepeated(CLI::App& command, const std::string& flag, std::vector<std::string>& values,
                 const std::string& form, const std::string& help) {
  command.add_option(flag, values, help + "; may be repeated")
      ->type_name(form)
      ->allow_extra_args(false);
}

void addChoice(CLI::App& command, const std::string& flag, std::string& value,
               const std::string& choices, const std::string& help) {
  const auto isListed = [choices](const std::string& word) {
    const bool listed = word.find('|') == std::string::npos &&
                        ("|" + choices + "|").find("|" + word + "|") != std::string::npos;
    return listed ? std::string() : "expected " + choices + ", found '" + word + "'";
  };
  command.add_option(flag, value, help)->type_name(choices)->check(isListed);
}

CLI::Option* addPath(CLI::App& command, const std::string& flag, std::string& value,
                     const std::string& form, const std::string& help) {
  return command.add_option(flag, value, help)->type_name(form);
}

void addInt8Options(CLI::App& command, Arguments& to) {
  CLI::Option* samples = addPath(command, "--calibrate", to.calibrationFolder, "DIR",
                                 "Find 8-bit scales from the images or .npy samples in a folder");
  addChoice(command, "--method", to.method, "mse|minmax|percentile|entropy",
            "How calibration chooses ranges; mse by default");
  command.get_option("--method")->needs(samples);
  command.add_option("--percentile", to.percentile, "For that method; 99.99 by default")
      ->type_name("P")
      ->needs(samples);
  command.add_flag("--error-report", to.errorReport, "Show each layer's share of the error")
      ->needs(samples);
  command
      .add_option("--error-budget", to.errorBudget,
                  "Keep layers in float until the relative error is at most this")
      ->type_name("E")
      ->needs(samples);
  addRepeated(command, "--pin-float", to.pinnedToFloat, "LAYER", "Keep a layer out of 8 bits");
  addRepeated(command, "--pin-int8", to.pinnedToInt8, "LAYER", "Run a layer in 8 bits regardless");
}

void checkInt8Options(const Arguments& arguments) {
  if (!arguments.calibrationFolder.empty() && !arguments.precision.empty() &&
      arguments.precision != "int8" && arguments.precision != "fp8") {
    throw UsageError("--calibrate is for --precision int8 or fp8, found " + arguments.precision);
  }
  if (const double share = arguments.percentile.value_or(100); !(share > 0 && share <= 100)) {
    throw UsageError("--percentile must be above 0 and at most 100");
  }
  if (arguments.percentile && !arguments.method.empty() && arguments.method != "percentile") {
    throw UsageError("--percentile is for --method percentile, found " + arguments.method);
  }
  if (!(arguments.errorBudget.value_or(1) > 0)) throw UsageError("--error-budget must be above 0");
}

// `parse` throws for a word that it cannot take.
template <class Value, class Parse>
void addParsed(CLI::App& command, const std::string& flag, std::optional<Value>& value,
               const std::string& form, const std::string& help, Parse parse) {
  const auto take = [flag, &value, parse](const std::string& word) {
    try {
      value = parse(word);
    } catch (const std::exception& error) {
      throw CLI::ValidationError(flag, error.what());
    }
  };
  command.add_option_function<std::string>(flag, take, help)->type_name(form);
}

void addImageOptions(CLI::App& command, PredictorOptions& to) {
  command.option_defaults()->group("For images, where the model does not tell");
  addParsed(command, "--task", to.task, "NAME",
            "classify, detect, segment, pose, obb, semantic or depth", taskNamed);
  addPath(command, "--family", to.family, "NAME",
          "The usual settings of yolov8, ssd, imagenet and so on");
  addParsed(command, "--size", to.size, "WIDTHxHEIGHT", "The network's input", notation::parseSize);
  addParsed(command, "--fit", to.fit, "NAME",
            "stretch, letterbox, letterbox-top-left, crop or cover", fitNamed);
  addParsed(command, "--interpolation", to.interpolation, "NAME",
            "linear, antialiased-linear or antialiased-cubic", interpolationNamed);
  addParsed(command, "--channels", to.channelOrder, "rgb|bgr", "Their order in the input",
            notation::parseChannelOrder);
  addParsed(command, "--mean", to.mean, "X[,Y,Z]", "Is subtracted from pixels of 0 to 255",
            notation::parseChannels);
  addParsed(command, "--scale", to.scale, "X[,Y,Z]", "Multiplies them afterwards, as 1/255",
            notation::parseChannels);
  command.option_defaults()->group(command.get_option("--config")->get_group());
}

CLI::App& addCommand(CLI::App& app, Command which, const std::string& name, const std::string& help,
                     Arguments& to) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.callback([&to, which] { to.command = which; });
  addPath(command, "MODEL", to.model, "",
          "A .saker, .onnx, .tflite, .pb, .weights or .caffemodel file")
      ->required();
  addPath(command, "--config", to.config, "FILE", "The model's .pbtxt, .cfg or .prototxt");
  if (which != Command::Predict) {
    addRepeated(command, "--input", to.inputs, "[NAME=]FILE",
                "An input: .npy, an ONNX tensor .pb, .jpg or .png");
    addRepeated(command, "--shape", to.shapes, "[NAME=]1x3x224x224", "An input of seeded values");
  }
  addRepeated(command, "--range", to.ranges, "[NAME=]MIN:OPTIMAL:MAX",
              "An input's least, tuned and greatest shape");
  addRepeated(command, "--output", to.outputs, "NAME", "A tensor in place of the declared outputs");
  addChoice(command, "--backend", to.backend, "cpu|cuda", "By default, a GPU if there is one");
  addChoice(command, "--precision", to.precision, "fp32|tf32|fp16|bf16|int8|fp8",
            "By default fp32, or an engine file's; the CPU has fp32, int8 and fp8");
  command.add_flag("--no-fusion", to.noFusion, "Keep a step for each layer that computes");
  command.add_flag("--no-fallback", to.noFallback, "Fail if the GPU cannot take a layer");
  addRepeated(command, "--force-cpu", to.forcedToCpu, "LAYER", "Run a layer on the CPU");
  command
      .add_option("--min-segment-size", to.minSegmentSize,
                  "Fewer GPU steps than this between CPU steps run on the CPU too")
      ->type_name("STEPS");
  command.add_option("--device", to.deviceIndex, "Which GPU; 0 by default")->type_name("INDEX");
  command.add_option("--workspace", to.workspaceMiB, "The most scratch memory for a kernel")
      ->type_name("MIB");
  addPath(command, "--cache-dir", to.cacheDir, "DIR", "For tuning results and compiled kernels");
  if (which != Command::Predict) addInt8Options(command, to);
  addImageOptions(command, to.predictor);
  return command;
}

CLI::Option* addJsonFlag(CLI::App& command, Arguments& to) {
  return command.add_flag("--json", to.json, "Print JSON");
}

void addPredictCommand(CLI::App& app, Arguments& to) {
  CLI::App& command = addCommand(app, Command::Predict, "predict", "Find what is in images", to);
  command.add_option("IMAGE", to.images, "JPEG and PNG files, and folders of them")
      ->type_name("")
      ->required();
  addPath(command, "--classes", to.classes, "FILE",
          "The names of the classes, or coco, coco-91 or voc");
  addPath(command, "--out-dir", to.outDir, "DIR",
          "Gets each image with what was found drawn on it");
  CLI::Option* json = addJsonFlag(command, to);
  command.add_flag("--rle", to.runLengths, "Add each mask in COCO's run-length form")->needs(json);
  PredictorOptions& options = to.predictor;
  addParsed(command, "--threshold", options.thresholds.score, "SCORE", "That an object must exceed",
            notation::parseShare);
  addParsed(command, "--iou", options.thresholds.iou, "SHARE",
            "Over which a box suppresses another", notation::parseShare);
  command.add_flag("--across-classes", options.suppressAcrossClasses,
                   "Let a box suppress those of other classes");
  command.add_option("--max-objects", options.maxObjects, "In one image; 300 by default")
      ->type_name("N")
      ->check(CLI::Range(1, INT32_MAX).description(""));
  command.add_option("--batch", options.maxBatch, "Images at once on a GPU; 16 by default")
      ->type_name("N")
      ->check(CLI::Range(1, 4096).description(""));
}

void addCommands(CLI::App& app, Arguments& to) {
  addPredictCommand(app, to);

  CLI::App& run = addCommand(app, Command::Run, "run", "Run a model and write its outputs", to);
  addPath(run, "--out-dir", to.outDir, "DIR", "Gets output_0.npy, output_1.npy, ...")->required();

  CLI::App& bench = addCommand(app, Command::Bench, "bench", "Time a forward", to);
  addChoice(bench, "--io", to.io, "host|device", "Where inputs and outputs lie; host by default");
  bench.add_option("--seconds", to.seconds, "How long to time for; 1 by default")->type_name("N");
  addPath(bench, "--out-dir", to.outDir, "DIR", "Gets the outputs of the last timed forward");
  addJsonFlag(bench, to);

  CLI::App& inspect =
      addCommand(app, Command::Inspect, "inspect", "Show the plan; needs no GPU", to);
  CLI::Option* json = addJsonFlag(inspect, to);
  inspect.add_flag("--dot", to.dot, "Print a drawing for Graphviz")->excludes(json);

  CLI::App& profile = addCommand(app, Command::Profile, "profile", "Time each layer", to);
  addChoice(profile, "--io", to.io, "host|device", "Where inputs and outputs lie; host by default");
  addPath(profile, "--trace", to.trace, "FILE", "Write a trace that Perfetto opens");
  addPath(profile, "--out-dir", to.outDir, "DIR", "Gets the outputs");
  addJsonFlag(profile, to);

  CLI::App& build = addCommand(app, Command::Build, "build", "Write an engine file", to);
  addPath(build, "-o,--out", to.engineFile, "FILE.saker", "The file to write")->required();

  app.add_subcommand("doctor", "Say what works here, and what to install")->callback([&to] {
    to.command = Command::Doctor;
  });
}

}  // namespace

std::optional<Arguments> parseArguments(int count, const char* const* words) {
  Arguments arguments;
  CLI::App app("Runs, times and inspects vision networks.", "saker");
  app.set_version_flag("--version", "saker " SAKER_VERSION);
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(32);
  addCommands(app, arguments);
  try {
    app.parse(count, words);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    if (!app.get_subcommands().empty()) throw UsageError(error.what());
  }
  if (app.get_subcommands().empty())
    throw UsageError("expected predict, run, bench, inspect, profile, build or doctor");
  if (arguments.minSegmentSize < 1) throw UsageError("--min-segment-size must be at least 1");
  if (arguments.deviceIndex < 0) throw UsageError("--device must not be negative");
  if (const double limit = arguments.workspaceMiB.value_or(0); !(limit >= 0 && limit <= 1e9)) {
    throw UsageError("--workspace must be from 0 to 1e9");
  }
  if (!(arguments.seconds >= 0 && arguments.seconds <= 3600)) {
    throw UsageError("--seconds must be from 0 to 3600");
  }
  checkInt8Options(arguments);
  return arguments;
}

}  // namespace saker::cli
