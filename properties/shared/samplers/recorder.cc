#include <rankcheck/properties/shared/samplers/driver.h>
#include <rankcheck/properties/shared/samplers/epochs.h>

namespace rankcheck::properties {
namespace {

using namespace harness;
using sampler::with;

// One rank with no group. Unlike a plan, it may be outside its world.
Job lone_rank_job(const Fields& fields, Json task) {
  task["world"] = fields.integer("world", -kMaxWorld, kMaxWorld);
  task["rank"] = fields.integer("rank", -kMaxWorld, kMaxWorld, 0);
  task["instances"].push_back({{"seed", 0}, {"epochs", Ints{0}}});
  return {.tasks = std::vector<Json>(1, task), .grouped = false};
}

// A fixture keeps the case's own epoch. The others that a plan runs are for the properties.
class SamplerRecorder : public Recorder {
 public:
  Json results(const Trial& trial) const override {
    Json ranks = Json::array();
    for (const RankRecord& rank : trial.observation[0].ranks) {
      const sampler::Pass pass = sampler::read_pass(rank.result.at("passes").at(0));
      Json results = yielded(pass);
      for (const auto batch : pass.split()) {
        results["batches"].push_back(Ints(batch.begin(), batch.end()));
      }
      if (pass.length && pass.length != pass.items()) results["length"] = *pass.length;
      ranks.push_back(std::move(results));
    }
    return ranks;
  }
  Names result_names() const override { return {"indices", "batches", "distinct", "length"}; }

  Json fitted(const Json& data, const Scope& scope, bool compared) const override {
    Json fit = data;
    if (scope.takes("batch_size") && !fit.contains("batch_size")) fit["batch_size"] = 1;
    // Sound code may hand the seed to NumPy, which takes 32 bits and no sign.
    const int64_t seed = fit["seed"];
    if (!compared && !sampler::Plan{.seed = seed}.is_small()) fit["seed"] = 1;
    return fit;
  }
  Json trimmed(const Json& data) const override {
    return with(data,
                {{"epochs", 1}, {"stop_after", 1}, {"step", nullptr}, {"next_step", nullptr}});
  }

  Job refusal_job(const Json& data) const override {
    const Fields fields(data, {"world", "rank", "size"});
    return lone_rank_job(fields, {{"size", fields.integer("size", 0, sampler::kMaxSize)},
                                  {"options", Json::object()}});
  }

 private:
  virtual Json yielded(const sampler::Pass& pass) const {
    return {{"indices", pass.indices},
            {"distinct", std::set(pass.indices.begin(), pass.indices.end()).size()}};
  }
};

class StratifiedRecorder : public SamplerRecorder {
 public:
  Job refusal_job(const Json& data) const override {
    const Fields fields(data, {"world", "rank", "labels", "batch_size"});
    const Ints labels = fields.integers("labels", INT64_MIN, INT64_MAX);
    if (labels.size() > UINT8_MAX) throw UsageError("a refused case may have at most 255 labels");
    // Each sample points at its own label.
    std::vector<uint8_t> positions;
    while (positions.size() < labels.size()) positions.push_back(positions.size());
    return lone_rank_job(
        fields,
        {{"size", labels.size()},
         {"options", {{"batch_size", fields.integer("batch_size", 0, INT32_MAX)}}},
         {"labels", {{"names", labels}, {"width", 1}, {"bytes", Json::binary(positions)}}}});
  }

 private:
  Json yielded(const sampler::Pass& pass) const override {
    if (!pass.batches && !pass.indices.empty()) return {{"indices", pass.indices}};
    return {{"batches", Json::array()}};
  }
};

}  // namespace

const Recorder& sampler_recorder() {
  static const SamplerRecorder recorder;
  return recorder;
}

const Recorder& stratified_recorder() {
  static const StratifiedRecorder recorder;
  return recorder;
}

}  // namespace rankcheck::properties
