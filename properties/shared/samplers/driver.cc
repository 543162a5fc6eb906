#include <rankcheck/properties/shared/samplers/driver.h>

#include <algorithm>

namespace rankcheck::properties {
namespace {

using harness::Json;

// Strings reach a C++ subject as their group's number.
std::vector<int64_t> read_labels(const Json& labels) {
  const auto& bytes = labels.at("bytes").get_binary();
  const Json& names = labels.at("names");
  const size_t width = labels.at("width");
  std::vector<int64_t> values;
  for (size_t at = 0; at < bytes.size(); at += width) {
    uint32_t group = 0;
    for (size_t i = 0; i < width; ++i) group |= uint32_t{bytes[at + i]} << 8 * i;
    values.push_back(group);
  }
  if (std::ranges::none_of(names, &Json::is_string)) {
    for (int64_t& value : values) value = names[value];
  }
  return values;
}

int64_t items_of(const SamplerEpoch& epoch) {
  return std::ssize(epoch.indices) + std::ssize(epoch.batches);
}

Json write_pass(const SamplerEpoch& epoch, Json pass) {
  if (!epoch.indices.empty() && !epoch.batches.empty()) {
    throw std::invalid_argument("the subject returned both indices and batches");
  }
  if (epoch.length) pass["length"] = *epoch.length;
  harness::Ints indices = epoch.indices;
  for (const auto& batch : epoch.batches) {
    indices.insert(indices.end(), batch.begin(), batch.end());
    pass["batches"].push_back(batch.size());
  }
  pass["indices"] = indices;
  return pass;
}

// Stops and resumes, and then again one item later.
Json resume(const SamplerSubject& subject, SamplerSetup setup, int64_t stop_after, int64_t items) {
  Json passes = Json::array();
  int64_t done = 0;
  for (const int64_t more : {std::min(stop_after, std::max<int64_t>(0, items - 1)), int64_t{1}}) {
    setup.stop_after = more;
    setup.state = subject.run(setup).state;
    setup.stop_after.reset();
    done += more;
    const Json pass = write_pass(subject.run(setup), {{"after", done}});
    if (passes.empty() || done < items) passes.push_back(pass);
  }
  return passes;
}

Json run_passes(const SamplerSubject& subject, const Json& task, const harness::Rank& rank) {
  const Json& options = task.at("options");
  SamplerSetup setup{.group = rank.group({}),
                     .world = task.at("world"),
                     .rank = task.at("rank"),
                     .size = task.at("size"),
                     .batch_size = options.value("batch_size", 1),
                     .shuffle = options.value("shuffle", true),
                     .drop_last = options.value("drop_last", false),
                     .strategy = options.value("strategy", "oversample")};
  if (task.contains("labels")) setup.labels = read_labels(task["labels"]);

  const bool has_epochs = subject.takes.contains("epoch");
  Json passes = Json::array();
  Json result = {{"set_epoch", has_epochs}};
  for (const Json& instance : task.at("instances")) {
    setup.seed = instance.at("seed");
    for (const Json& number : instance.at("epochs")) {
      setup.epoch = number;
      const SamplerEpoch epoch = subject.run(setup);
      if (passes.empty() && task.contains("stop_after") && subject.takes.contains("state")) {
        result["resumed"] = resume(subject, setup, task["stop_after"], items_of(epoch));
      }
      passes.push_back(write_pass(epoch, {{"seed", setup.seed}, {"epoch", setup.epoch}}));
      if (!has_epochs) break;
    }
  }
  result["passes"] = std::move(passes);
  return result;
}

}  // namespace

harness::NativeSubject sampler_subject(SamplerSubject subject) {
  if (!subject.run) throw harness::UsageError("the sampler has no function to run");
  for (const std::string& name : subject.takes) {
    harness::require_choice(
        "option", name,
        {"shuffle", "seed", "epoch", "drop_last", "batch_size", "strategy", "state"});
  }
  Json description = {{"takes", subject.takes}};
  return {std::move(description),
          [subject = std::move(subject)](const Json& task, const harness::Rank& rank) -> Json {
            try {
              return run_passes(subject, task, rank);
            } catch (const std::exception& error) {
              if (!task.value("may_refuse", false)) throw;
              return {{"refused", error.what()}};
            }
          }};
}

}  // namespace rankcheck::properties
