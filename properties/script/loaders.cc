#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/properties/script/loaders.h>

#include <set>

namespace rankcheck::properties {
namespace {

using namespace harness;

// An order that is less likely than this does not come twice by chance.
constexpr double kLeastChance = 1e-7;
constexpr size_t kPassesKept = 4;

double chance_of(const Json& order, const Json& start) {
  // Weights may make any order likely.
  if (start.value("weighted", false))
    return order.size() >= 32 && std::set(order.begin(), order.end()).size() >= 16 ? 0 : 1;
  double chance = 1;
  int64_t choices = start.at("choices");
  for (size_t drawn = 0; drawn < order.size() && choices > 1; ++drawn)
    chance /= static_cast<double>(choices--);
  return chance;
}

// What the ranks' DistributedSamplers have drawn in one epoch.
struct Epoch {
  std::optional<std::pair<int64_t, std::string>> first_seed;  // with its rank
  std::set<int64_t> drawn;

  std::optional<Overlap> add(int64_t rank, int64_t world, const Json& start, const Json& order) {
    if (start.contains("seed")) {
      const std::string seed = start["seed"];
      if (!first_seed) first_seed = {rank, seed};
      if (first_seed->second == seed) return {};
      return Overlap{fmt::format("ranks {} and {} shuffle with different seeds, {} and {},",
                                 first_seed->first, rank, first_seed->second, seed),
                     true};
    }
    auto samples = order.get<std::vector<int64_t>>();
    const bool has_replacement = std::set(samples.begin(), samples.end()).size() < samples.size();
    if (has_replacement) return {};
    const int64_t before_padding = start["size"].get<int64_t>() / world;
    samples.resize(std::min<int64_t>(std::ssize(samples), before_padding));
    for (const int64_t sample : samples) {
      if (!drawn.insert(sample).second) return Overlap{"two ranks train on the same sample", false};
    }
    return {};
  }
};

}  // namespace

void Loaders::saw(int rank, const Json& event) {
  const Json& what = event["what"];
  auto& loaders = ranks_[rank];
  if (what == "pass") {
    const std::string name = to_text({event.at("where"), event.at("size")});
    Loader& loader = loaders[name];
    close(rank, name, loader);
    loader.before = std::exchange(loader.now, {event, loader.now.number + 1});
    return;
  }
  for (auto& [name, loader] : loaders) {
    Pass& pass = loader.now;
    const bool is_own = event.contains("pass") && event["pass"] == pass.start["pass"];
    if (what == "batch" && is_own) {
      if (pass.batches++ == 0) pass.first_batch = event.value("digest", Json());
      for (const Json& index : event.value("order", Json::array())) pass.order.push_back(index);
      if (pass.state != Pass::kFed) pass.state = Pass::kFetched;
    } else if (what == "batch") {
      // A lone batch that no model has had by now was only looked at, as by next(iter(loader)).
      if (pass.state == Pass::kUsed || (pass.state == Pass::kFetched && pass.batches == 1))
        pass.state = Pass::kIdle;
    } else if (what == "exhausted" && is_own) {
      pass.is_exhausted = true;
      if (pass.state == Pass::kUsed) pass.state = Pass::kIdle;
    } else if (what == "forward" && (pass.state == Pass::kFetched || pass.state == Pass::kUsed)) {
      pass.state = event.at("learns") == true ? Pass::kFed : Pass::kUsed;
    } else if (what == "step" && pass.state == Pass::kFed) {
      pass.optimizer = pass.optimizer.value_or(event.at("optimizer"));
      pass.state = Pass::kIdle;
    }
  }
}

void Loaders::close(int rank, const std::string& name, Loader& loader) {
  const Pass& now = loader.now;
  if (!now.optimizer) return;
  const Pass before = std::exchange(loader.last_training, now);
  ++loader.training_passes;
  if (loader.first_training.size() < kPassesKept) loader.first_training.push_back(now);
  if (rank == 0 && training_line.empty()) training_line = now.start["where"];
  if (before.optimizer != now.optimizer || now.start["shuffles"] != true ||
      (before.start["dataset"] != now.start["dataset"] && before.first_batch != now.first_batch)) {
    return;
  }
  ++compared;
  const auto [ours, theirs] = std::ranges::mismatch(now.order, before.order);
  Doubt& doubt = doubts_[name];
  if (ours != now.order.end() && theirs != before.order.end()) {
    doubt.has_changed = true;
    return;
  }
  const Json order(std::vector<Json>(now.order.begin(), ours));
  const Json epoch = now.start["epoch"] == before.start["epoch"] ? now.start["epoch"] : Json();
  const Repeat found{now.start["where"], rank, loader.training_passes - 1, order, epoch};
  const auto keep_first = [&](std::optional<Repeat>& kept) {
    if (!kept || std::tie(found.pass, found.rank) < std::tie(kept->pass, kept->rank)) kept = found;
  };
  const double chance = chance_of(order, now.start);
  if (chance < kLeastChance) keep_first(repeat);
  if (chance < 1 && !epoch.is_null()) keep_first(doubt.repeat);
}

// A short order may repeat by chance. It counts if the sampler's epoch stood still, and the order
// never changed on any rank.
void Loaders::end() {
  for (int rank = 0; rank < std::ssize(ranks_); ++rank) {
    for (auto& [name, loader] : ranks_[rank]) close(rank, name, loader);
  }
  for (const auto& [name, doubt] : doubts_) {
    if (!repeat && !doubt.has_changed) repeat = doubt.repeat;
  }
  find_overlap();
}

void Loaders::find_overlap() {
  const int64_t world = std::ssize(ranks_);
  std::map<std::pair<std::string, int64_t>, Epoch> epochs;
  for (int64_t rank = 0; rank < world; ++rank) {
    for (const auto& [name, loader] : ranks_[rank]) {
      int64_t number = 0;
      for (const Pass& pass : loader.first_training) {
        Epoch& epoch = epochs[{name, ++number}];
        // Any other division may be one among several, as in an ensemble.
        if (pass.start.value("share", Json()) != Json::array({rank, world})) continue;
        std::optional<Overlap> found = epoch.add(rank, world, pass.start, pass.order);
        if (!found || (overlap && (overlap->is_certain || !found->is_certain))) continue;
        found->words += " in one epoch of the loader at " + pass.start["where"].get<std::string>();
        overlap = found;
      }
    }
  }
}

std::string Loaders::uneven() const {
  // By line alone, since each rank may have a data set of another size.
  std::map<std::pair<std::string, int64_t>, std::map<int64_t, const Pass*>> passes;
  for (int64_t rank = 0; rank < std::ssize(ranks_); ++rank) {
    for (const auto& [name, loader] : ranks_[rank]) {
      for (const Pass* pass : {&loader.before, &loader.now}) {
        if (pass->number > 0) passes[{pass->start["where"], pass->number}][rank] = pass;
      }
    }
  }
  std::string words;
  for (const auto& [key, ranks] : passes) {
    Names counts;
    int64_t fewest = INT64_MAX;
    int64_t most = 0;
    for (const auto& [rank, pass] : ranks) {
      const Json& length = pass->start["length"];
      const bool is_known = pass->is_exhausted || !length.is_null();
      const int64_t count = pass->is_exhausted || !is_known ? pass->batches : length.get<int64_t>();
      if (is_known) fewest = std::min(fewest, count);
      most = std::max(most, count);
      counts.push_back(fmt::format("{}{} on rank {}", is_known ? "" : "at least ", count, rank));
    }
    const auto trains = [](const auto& each) { return each.second->optimizer.has_value(); };
    if (most > fewest && (words.empty() || std::ranges::any_of(ranks, trains))) {
      words = fmt::format("The loader at {} has different numbers of batches: {}.", key.first,
                          fmt::join(counts, ", "));
    }
  }
  return words;
}

}  // namespace rankcheck::properties
