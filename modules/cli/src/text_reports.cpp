// What the commands print for people.
#include <algorithm>
#include <cstdio>

#include "reports.hpp"

namespace saker::cli {
namespace {

using Row = std::vector<std::string>;

std::string fixed(double number, int decimals) {
  char digits[64];
  std::snprintf(digits, sizeof digits, "%.*f", decimals, number);
  return digits;
}

std::string mebibytes(size_t bytes) {
  return fixed(static_cast<double>(bytes) / (1 << 20), 1) + " MiB";
}

// `alignment` has 'l' or 'r' for each column.
std::string table(std::string_view alignment, std::vector<Row> rows) {
  std::vector<size_t> widths(alignment.size());
  for (Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = toPrintable(row[i]);
      widths[i] = std::max(widths[i], row[i].size());
    }
  }
  std::string out;
  for (const Row& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - row[i].size(), ' ');
      line += alignment[i] == 'r' ? padding + row[i] : row[i] + padding;
      line += "  ";
    }
    out += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return out;
}

std::string summarize(const Names& layers) {
  if (layers.empty()) return "-";
  return layers.size() == 1 ? layers[0] : text(layers[0], " +", layers.size() - 1);
}

std::string describe(const Conditions& conditions) {
  return text(conditions.deviceName, ", ", toString(conditions.precision));
}

std::string floorText(double milliseconds) {
  return milliseconds > 0 ? fixed(milliseconds, 4) : "-";
}

// A line for each layer that an FP16 plan computes in float32.
struct WideNotes {
  std::string lines;
  std::set<std::string> noted;

  void add(const std::vector<std::string>& layers, const std::string& reason) {
    if (reason.empty() || layers.empty() || !noted.insert(layers[0]).second) return;
    lines += toPrintable(text("in float32: ", layers[0], ": ", reason)) + "\n";
  }
};

}  // namespace

std::string listOutputs(const Model& model) {
  std::vector<Row> rows;
  for (size_t i = 0; i < model.outputs().size(); ++i) {
    const Tensor& output = model.outputs()[i];
    rows.push_back({text("output_", i, ".npy"), model.outputNames()[i], text(output.type()),
                    text(output.shape())});
  }
  return table("llll", rows);
}

std::string toText(const Benchmark& benchmark) {
  std::vector<Row> rows{
      {"device", describe(benchmark.conditions)},
      {"median", text(fixed(benchmark.medianMs, 3), " ms over ", benchmark.forwards, " forwards")},
      {"p99", fixed(benchmark.p99Ms, 3) + " ms"},
      {"fastest", fixed(benchmark.minMs, 3) + " ms"},
      {"first forward", fixed(benchmark.firstForwardMs, 1) + " ms"}};
  if (benchmark.conditions.device == Device::Cuda) {
    rows.push_back({"input and output", "on the " + benchmark.io});
    rows.push_back({"device memory", mebibytes(benchmark.deviceBytes)});
  }
  return table("ll", rows);
}

std::string toText(const CalibrationReport& report, Precision precision) {
  std::vector<Row> rows{{"layer", "error alone", "share", "precision"}};
  int kept = 0;
  for (const LayerError& layer : report.layers) {
    rows.push_back({layer.layer, fixed(layer.error, 5), fixed(100 * layer.share, 1) + "%",
                    layer.int8 ? toString(precision) : "float"});
    kept += layer.int8 ? 0 : 1;
  }
  std::string out = text(table("lrrl", rows), "\nerror on ", report.samplesSetAside,
                         " samples set aside: ", fixed(report.errorWithoutBudget, 5));
  if (kept > 0) {
    out += text("; with ", kept, " of ", report.layers.size(),
                " layers kept in float: ", fixed(report.error, 5));
  }
  return out + "\n";
}

std::string toText(const PlanInfo& plan) {
  std::vector<Row> rows{{"step", "op", "device", "precision", "output", "layers"}};
  for (const PlanStep& step : plan.steps) {
    const TensorLayout output = step.outputs.empty() ? TensorLayout() : step.outputs[0];
    rows.push_back({text(rows.size() - 1), step.op, text(step.device), text(step.precision),
                    text(output.type, " ", output.shape), summarize(step.layers)});
  }
  std::string out = table("rlllll", rows) + "\n";
  for (const Fallback& fallback : plan.fallbacks) {
    out += toPrintable(
        text("on the CPU: ", fallback.layer, " (", fallback.type, "): ", fallback.reason));
    out += "\n";
  }
  WideNotes notes;
  for (const PlanStep& step : plan.steps) notes.add(step.layers, step.wideReason);
  return out + notes.lines +
         text(plan.steps.size(), " steps for ", toString(plan.device), " in ",
              toString(plan.precision), ", with an arena of ",
              mebibytes(plan.hostArenaBytes + plan.gpuArenaBytes), "\n");
}

std::string toText(const Profile& profile) {
  std::vector<Row> rows{{"layer", "op", "device", "kernel", "ms", "share", "floor ms"}};
  WideNotes notes;
  for (const ProfileRow& row : profile.rows) {
    notes.add(row.layers, row.wideReason);
    const double share = profile.totalMs > 0 ? 100 * row.milliseconds / profile.totalMs : 0;
    rows.push_back({summarize(row.layers), row.op,
                    text(row.isTransfer ? "copy" : toString(row.device)), row.kernel,
                    fixed(row.milliseconds, 4), row.overlapped ? "hidden" : fixed(share, 1) + "%",
                    floorText(row.floorMs)});
  }
  rows.push_back({"sum", "", "", "", fixed(profile.totalMs, 4), "", floorText(profile.floorMs)});
  return table("llllrrr", rows) + "\n" + notes.lines + describe(profile.conditions) + "\n";
}

}  // namespace saker::cli
