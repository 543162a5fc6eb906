#include <rankcheck/properties/script/measures.h>

namespace rankcheck::properties::script {
namespace {

using Holders = std::vector<const Measured::Part*>;

void add(Sketch& sum, const Sketch& part) {
  sum.resize(std::max(sum.size(), part.size()));
  std::ranges::transform(part, sum, sum.begin(), std::plus());
}

// Ranks that hold the same region are replicas, and the nth of each region make the nth copy.
std::vector<Whole> copies_of(std::map<int64_t, Holders> regions) {
  size_t most = 0;
  int64_t count = 0;
  for (auto& [region, holders] : regions) {
    // An optimizer may leave a weight to another rank, by giving it no gradient.
    const auto is_idle = [](const Measured::Part* part) { return part->gradient.empty(); };
    if (!std::ranges::all_of(holders, is_idle)) std::erase_if(holders, is_idle);
    most = std::max(most, holders.size());
    count += holders[0]->count;
  }
  std::vector<Whole> copies;
  for (size_t number = 0; number < most; ++number) {
    Whole whole;
    for (const auto& [region, holders] : regions) {
      const Measured::Part& part = *holders[std::min(number, holders.size() - 1)];
      if (count != part.size) return {};
      whole.size = part.size;
      whole.rate = part.rate;
      add(whole.gradient, part.gradient);
      add(whole.update, part.update);
    }
    whole.gradient.resize(std::max(whole.gradient.size(), whole.update.size()));
    if (std::ranges::count(copies, whole) == 0) copies.push_back(std::move(whole));
  }
  return copies;
}

}  // namespace

Measures::Measures(History& history) : ranks(history.c.world), history_(history) {
  history.on<Measured>([this](int rank, const Measured& x) { ranks[rank].rounds.push_back(x); });
  history.on<ModulesCalled>(
      [this](int rank, const ModulesCalled& x) { ranks[rank].modules = x.modules; });
  history.on<OwnGradient>(
      [this](int rank, const OwnGradient& x) { ranks[rank].own[x.name] = x.gradient; });
  history.on<SourceFound>([this](int, const SourceFound& x) { source = x.source; });
  history.on<Drawn>([this](int, const Drawn&) { draws = true; });
  history.on<Forward>([this](int, const Forward& x) { has_learnt_ |= x.learns; });
  history.on<PassExhausted>([this](int rank, const PassExhausted&) {
    has_run_out |= has_learnt_ && ranks[rank].rounds.empty();
  });
}

size_t Measures::rounds() const {
  const auto finished = [](const Rank& rank) { return rank.rounds.size(); };
  return history_.unfit.empty() ? finished(std::ranges::min(ranks, {}, finished)) : 0;
}

std::vector<const Measured*> Measures::round(size_t number) const {
  std::vector<const Measured*> all;
  for (const Rank& rank : ranks) all.push_back(&rank.rounds.at(number));
  return all;
}

std::map<std::string, std::vector<Whole>> Measures::wholes(size_t number) const {
  std::map<std::string, std::map<int64_t, Holders>> found;
  for (const Measured* each : round(number)) {
    for (const Measured::Part& part : each->parts) found[part.name][part.region].push_back(&part);
  }
  std::map<std::string, std::vector<Whole>> all;
  for (auto& [name, regions] : found) all[name] = copies_of(std::move(regions));
  return all;
}

}  // namespace rankcheck::properties::script
