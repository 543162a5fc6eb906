#include <fmt/format.h>
#include <rankcheck/properties/script/parts.h>

namespace rankcheck::properties::script {
namespace {

using namespace harness;

constexpr const char* kMendGpu =
    "Usually mended by torch.cuda.set_device(LOCAL_RANK) at the start, and by using that GPU "
    "throughout. A new thread starts on GPU 0, and needs that call too.";

struct GpusInUse {
  // For each rank, the GPUs that its models were on, each with a line.
  std::vector<std::map<int64_t, std::string>> of_ranks;
  std::map<int, std::string> stray_loads;  // each rank's first

  explicit GpusInUse(History& history) : of_ranks(history.c.world) {
    const auto note = [this](int rank, const auto& event) {
      for (const int64_t gpu : event.gpus) of_ranks[rank].try_emplace(gpu, event.where);
    };
    history.on<ModelWrapped>(note);
    history.on<Step>(note);
    history.on<StrayLoad>(
        [this](int rank, const StrayLoad& load) { stray_loads.try_emplace(rank, load.where); });
  }
};

bool raised_for_gpu(const Run& run, int64_t rank) {
  return run.culprit == rank && History::of(run).endings[rank].used_wrong_gpu;
}

bool met_on_one_gpu(const Run& run) {
  return run.mismatch && run.mismatch->sort == Mismatch::kDevice;
}

Outcome judge_devices(const Trial& trial) {
  const Json pretended = trial.scope.described("pretended");
  if (pretended.empty() || pretended["device"] != "cuda")
    return Outcome::inapplicable("the script asked for no GPU; --device cuda gives it some");
  const Run& run = *trial.last(Role::kCase);
  const ScriptCase& c = History::of(run).c;
  const auto& gpus = History::of(run).get<GpusInUse>();
  std::map<std::pair<int64_t, int64_t>, int64_t> users;
  for (int64_t rank = 0; rank < c.world; ++rank) {
    if (raised_for_gpu(run, rank)) {
      return Outcome::broken(fmt::format("rank {} uses the wrong GPU, at {}\n{}\n{}", rank,
                                         run.ranks[rank].where, run.ranks[rank].detail, kMendGpu),
                             "wrong");
    }
    for (const auto& [gpu, where] : gpus.of_ranks[rank]) {
      const int64_t other = users.try_emplace({c.node_of(rank), gpu}, rank).first->second;
      if (other == rank) continue;
      return Outcome::broken(
          fmt::format("rank {} and rank {} both have their model on cuda:{}, at {}\n{}", other,
                      rank, gpu, where, kMendGpu),
          "shared");
    }
  }
  if (run.mismatch && met_on_one_gpu(run)) {
    const auto waiting = std::ranges::find(run.ranks, Ending::kWaiting, &RankRecord::ending);
    return Outcome::broken(
        fmt::format("{}{}\n{}", run.mismatch->message,
                    waiting == run.ranks.end() ? "" : ", at " + waiting->where, kMendGpu),
        "shared");
  }
  if (gpus.stray_loads.empty()) return Outcome::holds();
  return {Outcome::kWarns,
          fmt::format(
              "The load at {} puts tensors on the GPU that they were saved from, which is another "
              "rank's. Give it a map_location.",
              gpus.stray_loads.begin()->second)};
}

}  // namespace

ScriptProperty devices() {
  return {{"devices",
           "Each rank's model and collectives use its own GPU, and one that its node has.",
           {"steps"}},
          [](History& history) { history.keep<GpusInUse>(); },
          judge_devices};
}

bool broke_on_devices(const Run& run) {
  return met_on_one_gpu(run) || (run.culprit && raised_for_gpu(run, *run.culprit));
}

}  // namespace rankcheck::properties::script
