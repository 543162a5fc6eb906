#include <fmt/format.h>
#include <rankcheck/properties/script/mishaps/profile.h>
#include <rankcheck/properties/script/replicas.h>

#include <fstream>
#include <regex>

namespace rankcheck::properties::script {
namespace {

using namespace harness;

constexpr size_t kMostNotedSteps = 4096;
constexpr size_t kComparedBatches = 4;
// Longer ones are data, and too much for a regular expression's stack.
constexpr size_t kLongestLine = 400;

void note_step(Habits::Rank& rank, const Settled& step) {
  if (step.rounds == std::ssize(rank.passes) && rank.passes.size() < kMostNotedSteps)
    rank.passes.push_back(step.passes);
  if (step.batch && !step.is_by_loss && rank.batches.size() < kComparedBatches)
    rank.batches.push_back(step.batch);
  if (rank.not_finite.empty() && !step.not_finite.empty())
    rank.not_finite = fmt::format("{} is NaN or infinite after step {}, at {}", step.not_finite,
                                  step.number, step.where);
}

void follow_loaders(History& history, std::vector<Habits::Rank>& ranks) {
  struct Pass {
    std::string site;
    int64_t batches = 0;
  };
  struct Passes {
    std::map<int64_t, Pass> open;
    std::string fetched;  // the site of the last batch
  };
  const auto passes = std::make_shared<std::vector<Passes>>(ranks.size());
  history.on<PassBegun>([passes](int rank, const PassBegun& pass) {
    auto& open = (*passes)[rank].open;
    std::erase_if(open, [&](const auto& each) { return each.second.site == pass.site; });
    open[pass.pass] = {pass.site};
  });
  history.on<BatchFetched>([passes, &ranks](int rank, const BatchFetched& batch) {
    Pass& pass = (*passes)[rank].open[batch.pass];
    int64_t& most = ranks[rank].loaders[pass.site].batches;
    most = std::max(most, ++pass.batches);
    (*passes)[rank].fetched = pass.site;
  });
  history.on<PassExhausted>([passes, &ranks](int rank, const PassExhausted& end) {
    ranks[rank].loaders[(*passes)[rank].open[end.pass].site].is_exhausted = true;
  });
  history.on<Forward>([passes, &ranks](int rank, const Forward& forward) {
    ranks[rank].loaders[(*passes)[rank].fetched].trains |= forward.learns;
  });
  history.on<LoaderSeen>([&ranks](int rank, const LoaderSeen& seen) {
    static_cast<LoaderSeen&>(ranks[rank].loaders[seen.site]) = seen;
  });
}

void read_lines(const Run& run, Profile& profile) {
  std::set<std::string> known;
  std::set<std::string> files;
  for (const RankRecord& rank : run.ranks) {
    for (const auto& [state, by_file] : rank.lines.items()) {
      for (const auto& [file, numbers] : by_file.items()) {
        files.insert(file);
        for (const int64_t number : numbers)
          (state == "ran" ? profile.lines_run : known).insert(fmt::format("{}:{}", file, number));
      }
    }
  }
  profile.has_unreached_lines = !std::ranges::includes(profile.lines_run, known);
  for (const std::string& file : files) {
    std::ifstream text(file);
    for (std::string line; std::getline(text, line);)
      profile.source += line.substr(0, kLongestLine) + '\n';
  }
}

}  // namespace

Habits::Habits(History& history) : ranks(history.c.world) {
  follow_loaders(history, ranks);
  history.on<Settled>([this](int rank, const Settled& step) { note_step(ranks[rank], step); });
  history.on<ErrorsCaught>([this](int rank, const ErrorsCaught&) { ranks[rank].catches = true; });
  history.on<SignalsHandled>(
      [this](int rank, const SignalsHandled& handled) { ranks[rank].signals = handled.numbers; });
  history.on<ClockRead>(
      [this](int rank, const ClockRead& read) { ranks[rank].clocks.push_back(read); });
  history.on<Detour>(
      [this](int rank, const Detour& detour) { ranks[rank].detours.push_back(detour.line); });
  history.on<BatchChosen>(
      [this](int rank, const BatchChosen& batch) { ranks[rank].chosen = batch; });
  history.on<Saved>([this](int rank, const Saved&) {
    ranks[rank].saves_since_detour += ranks[rank].detours.empty() ? 0 : 1;
  });
}

Profile Profile::of(const Run& run) {
  const History& history = History::of(run);
  const auto& replicas = history.get<Replicas>();
  Profile profile{.c = history.c,
                  .ranks = history.get<Habits>().ranks,
                  .has_steady_replicas = !replicas.drift && !replicas.parts_on_purpose &&
                                         history.terms.replicas != ScriptTerms::kNone,
                  .peak_bytes = run.peak_bytes};
  for (const Course& course : Courses::in(history)) {
    profile.steps.push_back(course.steps + course.skipped);
    profile.is_mixed |= course.is_mixed();
    profile.has_stages |= course.is_stage;
    profile.has_framework |= course.where.find(" (in ") != std::string::npos;
  }
  for (Habits::Rank& rank : profile.ranks) {
    profile.is_finite &= rank.not_finite.empty();
    std::erase_if(rank.loaders, [](const auto& each) { return each.second.site.empty(); });
  }
  read_lines(run, profile);
  profile.has_framework |= profile.source.empty();
  return profile;
}

// Ranks that split each sequence among them have other inputs, from one batch of their loaders.
Ints Profile::sharing(int64_t rank) const {
  const auto has_same_samples = [&](const Habits::Rank& other) {
    return std::ranges::any_of(ranks[rank].loaders, [&](const auto& each) {
      const auto theirs = other.loaders.find(each.first);
      return is_mixed && each.second.trains && each.second.indices.size() > 1 &&
             !std::ranges::is_sorted(each.second.indices) && theirs != other.loaders.end() &&
             theirs->second.indices == each.second.indices;
    });
  };
  Ints all;
  for (int64_t other = 0; other < c.world; ++other) {
    if (other == rank || has_same_samples(ranks[other]) ||
        (is_mixed && !ranks[rank].batches.empty() && ranks[other].batches == ranks[rank].batches))
      all.push_back(other);
  }
  return all;
}

int64_t Profile::passes_before(int64_t rank, int64_t step) const {
  const Ints& passes = ranks.at(rank).passes;
  return step <= std::ssize(passes) ? passes[step - 1] : INT32_MAX;
}

int64_t Profile::step_with_pass(int64_t rank, int64_t pass) const {
  const Ints& passes = ranks.at(rank).passes;
  return std::max<int64_t>(1, std::ranges::lower_bound(passes, pass) - passes.begin());
}

bool Profile::mentions(const char* pattern) const {
  const auto [known, is_new] = mentioned.try_emplace(pattern);
  if (is_new) known->second = std::regex_search(source, std::regex(pattern, std::regex::icase));
  return known->second;
}

}  // namespace rankcheck::properties::script
