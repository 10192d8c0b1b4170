// Reads, predicts, draws and prints a batch at a time.
#include "predict.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <chrono>
#include <set>
#include <span>

#include "images.hpp"
#include "model.hpp"

namespace saker::cli {
namespace {

namespace fs = std::filesystem;

struct Job {
  std::string file;
  fs::path picture;  // empty without --out-dir
  cv::Mat pixels;
  Prediction prediction;
  std::string report;
  std::string error;  // after which it is skipped

  template <class Work>
  void attempt(const Work& work) {
    try {
      if (error.empty()) work();
    } catch (const std::exception& failure) {
      error = failure.what();
      if (error.find(toPrintable(file)) == std::string::npos) error = text("'", file, "': ", error);
    }
  }
};

std::vector<Job> findJobs(const Names& words) {
  std::vector<Job> jobs;
  for (const std::string& word : words) {
    Job given{word};
    std::error_code ignored;
    if (fs::is_directory(word, ignored)) {
      given.attempt([&] {
        const std::vector<fs::path> files = imageFilesIn(word);
        require(!files.empty(), "the folder '", word, "' has no .jpg, .jpeg or .png files");
        for (const fs::path& file : files) jobs.push_back({file});
      });
      if (given.error.empty()) continue;
    }
    jobs.push_back(std::move(given));
  }
  return jobs;
}

fs::path depthFileOf(const fs::path& picture) { return picture.string() + ".npy"; }

// Each has its image's name, with a number if an earlier one has that too.
void namePictures(std::vector<Job>& jobs, const fs::path& folder, Names inputs) {
  std::error_code error;
  fs::create_directories(folder, error);
  require(!error, "cannot make the folder '", folder.string(), "': ", error.message());
  const auto identityOf = [](const fs::path& file) -> std::optional<std::pair<dev_t, ino_t>> {
    struct stat facts {};
    if (stat(file.c_str(), &facts) != 0) return {};
    return {{facts.st_dev, facts.st_ino}};
  };
  for (const Job& job : jobs) inputs.push_back(job.file);
  std::set<std::pair<dev_t, ino_t>> read;
  for (const std::string& input : inputs) {
    if (const auto identity = identityOf(input)) read.insert(*identity);
  }
  std::map<fs::path, int> uses;
  for (Job& job : jobs) {
    fs::path name = fs::path(job.file).filename();
    if (!isImageFile(name)) name += ".png";
    for (const fs::path own = name; uses[name]++ > 0;) {
      name = text(own.stem().string(), "-", uses[own] += name == own ? 0 : 1,
                  own.extension().string());
    }
    job.picture = folder / name;
    for (const fs::path& file : {job.picture, depthFileOf(job.picture)}) {
      const auto identity = identityOf(file);
      require(!identity || !read.contains(*identity), "cannot write '", file.string(),
              "': it is an input, which would be lost; choose another --out-dir");
    }
  }
}

std::string textOfPrediction(const Prediction& prediction, const std::string& file) {
  std::string lines = toPrintable(file) + "\n";
  if (!prediction.depth.empty()) {
    double least = 0;
    double most = 0;
    cv::minMaxLoc(prediction.depth, &least, &most, nullptr, nullptr, prediction.depth >= -INFINITY);
    return lines + cv::format("  depth from %g to %g\n", least, most);
  }
  if (prediction.objects.empty()) lines += "  nothing found\n";
  for (const Object& object : prediction.objects) {
    const std::string name =
        object.name.empty() ? text("class ", object.classId) : toPrintable(object.name);
    const cv::Rect2f& box = object.box;
    lines += cv::format("  %.2f  %s", object.score, name.c_str());
    if (prediction.scores.empty())
      lines += cv::format("  (%.0f,%.0f)-(%.0f,%.0f)", box.x, box.y, box.br().x, box.br().y);
    lines += "\n";
  }
  return lines;
}

template <class Work>
void sideBySide(std::span<Job> jobs, const Work& work) {
  cv::parallel_for_({0, static_cast<int>(jobs.size())}, [&](const cv::Range& range) {
    for (Job& job : jobs.subspan(range.start, range.size())) job.attempt([&] { work(job); });
  });
}

// Where a batch fails, its images are tried alone, to find those that are to blame.
void predictAll(const Predictor& predictor, std::span<Job> jobs) {
  std::vector<Image> images;
  for (const Job& job : jobs) {
    if (job.error.empty()) images.emplace_back(job.pixels);
  }
  std::vector<Prediction> predictions;
  try {
    if (images.size() > 1) predictions = predictor(images);
  } catch (const cv::Exception& error) {
    tell("trying the images one by one: ", error.what());
  }
  size_t next = 0;
  for (Job& job : jobs) {
    job.attempt([&] {
      job.prediction =
          predictions.empty() ? predictor.predict(job.pixels) : std::move(predictions[next++]);
    });
  }
}

void report(Job& job, const Arguments& arguments) {
  job.report = arguments.json ? toJson(job.prediction, job.file, {arguments.runLengths})
                              : textOfPrediction(job.prediction, job.file);
  if (job.picture.empty()) return;
  draw(job.prediction, job.pixels);
  writeImage(job.picture, job.pixels);
  if (!job.prediction.depth.empty())
    writeNpy(depthFileOf(job.picture), Tensor(job.prediction.depth));
}

}  // namespace

bool predict(const Arguments& arguments, const std::function<void(const std::string&)>& print) {
  using Clock = std::chrono::steady_clock;
  PredictorOptions options = predictorOptionsOf(arguments);
  const Engine engine = openModel(arguments);
  if (engine.device() == Device::Cpu) options.maxBatch = 1;  // which a batch makes no faster
  const Predictor predictor(engine, options);
  std::vector<Job> jobs = findJobs(arguments.images);
  if (!arguments.outDir.empty()) namePictures(jobs, arguments.outDir, engine.sourceFiles());

  constexpr size_t kLeastReadTogether = 4;
  const size_t together = std::max<size_t>(options.maxBatch, kLeastReadTogether);
  size_t printed = 0;
  auto lastWord = Clock::now();
  if (arguments.json) print("[");
  for (size_t done = 0; done < jobs.size();) {
    const std::span batch = std::span(jobs).subspan(done, std::min(together, jobs.size() - done));
    sideBySide(batch, [](Job& job) { job.pixels = readImage(job.file); });
    predictAll(predictor, batch);
    sideBySide(batch, [&](Job& job) { report(job, arguments); });
    for (Job& job : batch) {
      if (job.error.empty()) {
        print(text(!arguments.json ? "" : printed == 0 ? "\n" : ",\n", job.report));
        ++printed;
      } else {
        tell("skipping ", job.error);
      }
      job = {};
    }
    done += batch.size();
    if (done < jobs.size() && Clock::now() - lastWord >= std::chrono::seconds(1)) {
      tell(done, " of ", jobs.size(), " images");
      lastWord = Clock::now();
    }
  }
  if (arguments.json) print("\n]\n");
  if (printed < jobs.size())
    tell("skipped ", jobs.size() - printed, " of ", jobs.size(), " images");
  return printed == jobs.size();
}

}  // namespace saker::cli
