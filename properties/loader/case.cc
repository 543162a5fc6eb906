#include <fmt/format.h>
#include <rankcheck/properties/loader/case.h>
#include <rankcheck/properties/shared/samplers/epochs.h>

#include <numeric>

namespace rankcheck::properties::loader {
namespace {

// What so many workers cost to start, in usual time-outs.
constexpr int64_t kWorkersPerTimeout = 100;

bool has_shards_for(const Case& c, Terms::Shards promised) {
  if (promised < Terms::kEnough || c.shard_sizes.empty()) return true;
  return promised == Terms::kEnough ? c.shards() >= c.readers() : c.shards() % c.readers() == 0;
}

}  // namespace

std::vector<harness::ContractKey> loader_keys() {
  std::vector<harness::ContractKey> keys = sampler::sharded_keys();
  keys[0].meaning =
      "what ranks, workers and batches don't divide is: drawn again; left out; neither; or any "
      "sample may repeat or be missed";
  harness::ContractKey& shuffles =
      *std::ranges::find(keys, "shuffles", &harness::ContractKey::name);
  shuffles.values.emplace_back("shards");
  shuffles.meaning += "; or it shuffles only whole shards";
  keys.insert(
      keys.begin() + 1,
      {{"lengths", {"equal", "any"}, "whether every rank yields as many items"},
       {.name = "key",
        .values = {"id"},
        .meaning = "under which an item that is a dict holds its ids",
        .form = harness::ContractKey::kName},
       {"resume",
        {"exact", "no-loss", "elastic", "none"},
        "after a resume: the same items follow; some may repeat; none is lost or repeated, on "
        "other ranks and workers too; or it is never resumed"},
       {"shards",
        {"any", "nonempty", "enough", "even"},
        "the shards it takes: any; none empty; also one for each worker of each rank; or as many "
        "for each, and all of one length"}});
  return keys;
}

Terms::Terms(const Scope& scope)
    : sampler::Terms(scope.contract),
      has_equal_lengths(scope.contract["lengths"] == "equal"),
      saves_at_end(!harness::contains(scope.contract.list("never"), "save-at-end")),
      shuffles_only_shards(scope.contract["shuffles"] == "shards"),
      key(scope.contract["key"]),
      resume(scope.contract.choice<Resume>("resume")),
      shards(scope.contract.choice<Shards>("shards")),
      takes_shards(scope.takes("shards") || scope.takes("files")),
      is_bare(scope.described("is_bare") != false),
      is_stream(scope.described("is_stream") != false),
      has_state(resume != kNever && scope.described("has_state") != false) {}

const Names& saved_names() {
  static const Names names = {"middle", "start", "end"};
  return names;
}

Ints evenly(int64_t size, int64_t shards) {
  Ints sizes;
  for (int64_t shard = 0; shard < shards; ++shard)
    sizes.push_back(size / shards + (shard < size % shards ? 1 : 0));
  return sizes;
}

Case Case::read(const Json& given) {
  static const Names names = with_fields({"num_workers", "persistent", "shards", "shard_sizes",
                                          "saved", "resume_world", "resume_workers"});
  // `shards` is their number or their lengths, and lengths outrank the size.
  Json data = given;
  if (data.contains("shards") && data["shards"].is_array()) {
    data["shard_sizes"] = data["shards"];
    data.erase("shards");
  }
  const harness::Fields fields(data, names);
  Ints sizes = fields.integers("shard_sizes", 0, sampler::kMaxSize, Ints());
  if (fields.has("shard_sizes")) data["size"] = std::reduce(sizes.begin(), sizes.end());

  Case c{sampler::Case::read(fields)};
  const int64_t shards = fields.integer("shards", 1, kMaxShards, std::ssize(sizes));
  c.shard_sizes = shards == std::ssize(sizes) ? sizes : evenly(c.size, shards);
  c.num_workers = fields.integer("num_workers", 0, kMaxWorkers, 0);
  c.persistent = fields.boolean("persistent", false);
  c.saved = fields.choice_of<Saved>("saved", saved_names());
  c.resume_world = fields.integer("resume_world", 0, harness::kMaxWorld, 0);
  c.resume_workers = fields.integer("resume_workers", 0, kMaxWorkers, 0);
  if (!fields.has("epochs") && c.num_workers > 0)
    c.plan.epochs = std::min<int64_t>(c.plan.epochs, 4);
  return c;
}

Json Case::write() const {
  Json data = sampler::Case::write();
  data["num_workers"] = num_workers;
  if (persistent) data["persistent"] = true;
  if (!shard_sizes.empty()) data["shard_sizes"] = shard_sizes;
  if (saved != Saved::kMiddle) data["saved"] = saved_names()[static_cast<int>(saved)];
  if (resume_world > 0)
    data.update({{"resume_world", resume_world}, {"resume_workers", resume_workers}});
  return data;
}

std::string Case::describe() const {
  using harness::counted;
  const auto with_workers = [&](int64_t count) {
    return count == 0 ? "" : " with " + counted(count, persistent ? "persistent worker" : "worker");
  };
  std::string text = sampler::Case::describe(
      shard_sizes.empty()
          ? ""
          : fmt::format(" in {} of {}", counted(shards(), "shard"), sampler::brief(shard_sizes)),
      with_workers(num_workers));
  if (saved != Saved::kMiddle) text += ", saved at the " + saved_names()[static_cast<int>(saved)];
  if (resume_world > 0)
    text += ", resumed on " + counted(resume_world, "rank") + with_workers(resume_workers);
  return text;
}

std::vector<Job> Case::jobs(const Scope& scope) const {
  const auto& terms = scope.as<Terms>();
  const Json own = {{"key", terms.key},
                    {"persistent", persistent},
                    {"saves", terms.resume != Terms::kNever},
                    {"saves_at_end", terms.saves_at_end},
                    {"shard_sizes", shard_sizes.empty() ? Ints{size} : shard_sizes},
                    {"sends_state", resume_world > 0},
                    {"options", {{"num_workers", num_workers}}}};
  std::vector<Job> jobs = sampler::Case::jobs(scope, terms, own);
  jobs.resize(2);  // A stream is not expected to refuse a rank outside the world.
  for (Job& job : jobs) {
    job.patience += plan.world * num_workers * (plan.epochs + 8) / kWorkersPerTimeout +
                    plan.epochs / sampler::kLongRun + size * (plan.epochs + 8) / 100'000;
    for (Json& task : job.tasks) {
      // One rank may get all the shards, and each of its workers may read them all.
      task["limit"] = 2 * size * std::max<int64_t>(4, num_workers) + 2048;
      if (saved != Saved::kMiddle && task.contains("stop_after"))
        task["save_after"] = saved == Saved::kStart ? Json(0) : task["limit"];
    }
  }
  return jobs;
}

std::optional<Job> Case::elastic_job(const harness::Trial& trial) const {
  Case other = *this;
  other.plan.world = resume_world;
  other.num_workers = resume_workers;
  const auto& savers = trial.observation[0].ranks;
  const auto has_saved = [](const harness::RankRecord& rank) {
    return rank.result.contains("state");
  };
  if (resume_world == 0 || !std::ranges::all_of(savers, has_saved) ||
      !has_shards_for(other, trial.scope.as<Terms>().shards) ||
      (trial.scope.contract["size"] == "at-least-world" && size < resume_world)) {
    return std::nullopt;
  }
  const auto taken = [](const harness::RankRecord& rank) {
    return rank.result.at("resumed").at(0).at("after").get<int64_t>();
  };
  const bool has_own_states = resume_world == plan.world;
  // A state speaks for all ranks only if they are in step: each as far as rank 0, or at its end.
  const auto is_in_step = [&](const harness::RankRecord& rank) {
    const int64_t items = sampler::read_pass(rank.result.at("passes").at(0)).items();
    return taken(rank) == std::min(taken(savers[0]), items);
  };
  if (!std::ranges::all_of(savers, is_in_step)) return std::nullopt;
  Job job = other.jobs(trial.scope).at(1);
  job.role = harness::Role::kRestart;
  for (size_t rank = 0; rank < job.tasks.size(); ++rank)
    job.tasks[rank]["state"] = savers[has_own_states ? rank : 0].result["state"];
  return job;
}

}  // namespace rankcheck::properties::loader
