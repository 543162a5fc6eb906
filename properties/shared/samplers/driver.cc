#include <rankcheck/properties/shared/samplers/driver.h>

#include <algorithm>

namespace rankcheck::properties {
namespace {

using namespace harness;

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

int64_t items_of(const PassReply& epoch) {
  return std::ssize(epoch.indices) + std::ssize(epoch.batches);
}

Json write_pass(const PassReply& epoch, Json pass) {
  if (!epoch.indices.empty() && !epoch.batches.empty()) {
    throw std::invalid_argument("the subject returned both indices and batches");
  }
  if (epoch.length) pass["length"] = *epoch.length;
  Ints indices = epoch.indices;
  for (const auto& batch : epoch.batches) {
    indices.insert(indices.end(), batch.begin(), batch.end());
    pass["batches"].push_back(batch.size());
  }
  pass["indices"] = indices;
  return pass;
}

// Stops and resumes, and then again one item later.
Json resume(const RunPass& run, PassRequest setup, int64_t stop_after, int64_t items) {
  Json passes = Json::array();
  int64_t done = 0;
  for (const int64_t more : {std::min(stop_after, std::max<int64_t>(0, items - 1)), int64_t{1}}) {
    setup.stop_after = more;
    setup.state = run(setup).state;
    setup.stop_after.reset();
    done += more;
    const Json pass = write_pass(run(setup), {{"after", done}});
    if (passes.empty() || done < items) passes.push_back(pass);
  }
  return passes;
}

Json run_passes(const Names& takes, const RunPass& run, const Json& task) {
  const Json& options = task.at("options");
  PassRequest setup{.world = task.at("world"),
                    .rank = task.at("rank"),
                    .size = task.at("size"),
                    .batch_size = options.value("batch_size", 1),
                    .shuffle = options.value("shuffle", true),
                    .drop_last = options.value("drop_last", false),
                    .strategy = options.value("strategy", "oversample")};
  if (task.contains("labels")) setup.labels = read_labels(task["labels"]);

  const bool has_epochs = contains(takes, "epoch");
  Json passes = Json::array();
  Json result = {{"set_epoch", has_epochs}};
  for (const Json& instance : task.at("instances")) {
    setup.seed = instance.at("seed");
    for (const Json& number : instance.at("epochs")) {
      setup.epoch = number;
      const PassReply epoch = run(setup);
      if (passes.empty() && task.contains("stop_after") && contains(takes, "state")) {
        result["resumed"] = resume(run, setup, task["stop_after"], items_of(epoch));
      }
      passes.push_back(write_pass(epoch, {{"seed", setup.seed}, {"epoch", setup.epoch}}));
      if (!has_epochs) break;
    }
  }
  result["passes"] = std::move(passes);
  for (const std::string& step : task.value("steps", Names()))
    result["skipped"][step] = "the steps of a training loop (it is made anew for each pass)";
  return result;
}

Json sampler_fields(const PassRequest& setup, const Names& takes) {
  Json fields = {{"world", setup.world}, {"rank", setup.rank}, {"size", setup.size}};
  if (!setup.labels.empty())
    fields.update({{"labels", setup.labels}, {"batch_size", setup.batch_size}});
  const Json options = {{"shuffle", setup.shuffle},       {"seed", setup.seed},
                        {"epoch", setup.epoch},           {"drop_last", setup.drop_last},
                        {"batch_size", setup.batch_size}, {"strategy", setup.strategy}};
  for (const std::string& name : takes) {
    if (options.contains(name)) fields[name] = options[name];
  }
  if (setup.state) fields["state"] = *setup.state;
  if (setup.stop_after) fields["stop_after"] = *setup.stop_after;
  return fields;
}

PassReply read_epoch(const Json& result, bool needs_state) {
  const Fields fields(result, {"indices", "batches", "length", "state"});
  if (fields.has("indices") == fields.has("batches")) {
    throw UsageError("a result must have either 'indices' or 'batches'");
  }
  PassReply epoch{.indices = fields.integers("indices", INT64_MIN, INT64_MAX, Ints())};
  for (const Json& batch : fields.list("batches")) {
    const Json named = {{"a batch", batch}};
    epoch.batches.push_back(Fields(named, {"a batch"}).integers("a batch", INT64_MIN, INT64_MAX));
  }
  if (fields.has("length")) epoch.length = fields.integer("length", 0, INT64_MAX);
  if (needs_state) epoch.state = fields.text("state");
  return epoch;
}

}  // namespace

Json describe_sampler(const Names& takes) {
  for (const std::string& name : takes) {
    require_choice("option", name,
                   {"shuffle", "seed", "epoch", "drop_last", "batch_size", "strategy", "state"});
  }
  return {{"takes", takes}};
}

// Any error in the first pass counts as a refusal at once: other languages have no ValueError.
Json drive_sampler(const Names& takes, const RunPass& run, const Json& task) {
  bool has_begun = false;
  const RunPass noting = [&](const PassRequest& setup) {
    PassReply reply = run(setup);
    has_begun = true;
    return reply;
  };
  try {
    return run_passes(takes, noting, task);
  } catch (const std::exception& error) {
    if (!task.contains("may_refuse") || (has_begun && task["may_refuse"] != "always")) throw;
    return {{"refused", error.what()}};
  }
}

ProgramDriver sampler_program(const Json& common, const Names& takes, const Ask& ask) {
  const RunPass run = [=](const PassRequest& setup) {
    Json request = common;
    request.update(sampler_fields(setup, takes));
    PassReply reply;
    ask(std::move(request),
        [&](const Json& result) { reply = read_epoch(result, setup.stop_after.has_value()); });
    return reply;
  };
  return {describe_sampler(takes), std::bind_front(drive_sampler, takes, run)};
}

}  // namespace rankcheck::properties
