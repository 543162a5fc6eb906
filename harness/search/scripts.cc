#include <fmt/format.h>
#include <rankcheck/harness/process/limits.h>
#include <rankcheck/harness/search/scripts.h>

namespace rankcheck::harness {
namespace {

constexpr size_t kMaxFollowUps = 16;

}  // namespace

CaseResult Scripts::follow_up(CaseResult result) {
  const auto follow_ups = runner_.kind().follow_ups(result.trial(runner_.scope()));
  // A race that has been shown may strike by itself in a later run, where Gloo cannot tell of it.
  if (has_witness_ && result.failure() && (!follow_ups.empty() || result.mode == Mode::kReal))
    std::ranges::fill(result.outcomes, Outcome::skipped());
  for (const auto& [name, data] : follow_ups) {
    if (has_witness_ || followed_.contains(name)) continue;
    if (followed_.size() >= kMaxFollowUps) {
      warnings_.insert(
          fmt::format("No collective orders some uses of files, and only {} such pairs were tried.",
                      kMaxFollowUps));
      break;
    }
    followed_.insert(name);
    const auto c = runner_.admit(data);
    if (!c) continue;
    CaseResult shown = runner_.run(*c, result.mode);
    const auto failure = shown.failure();
    if (failure && failure != result.failure()) {
      has_witness_ = true;
      return shown;
    }
    for (const Outcome& outcome : shown.outcomes) {
      if (outcome.state == Outcome::kWarns && !result.failure()) warnings_.insert(outcome.message);
    }
  }
  return result;
}

std::string Scripts::explain_lack_of_memory(const CaseResult& result) {
  const int64_t limit = script_memory_limit();
  const std::string lack = fmt::format("on {} it needs more than the {} MiB that it may take here",
                                       counted(result.c.world, "rank"), limit >> 20);
  const Run two =
      result.c.world <= 2
          ? result.observation.back()
          : runner_.run(runner_.kind().read({{"world", 2}}), Mode::kSim).observation.back();
  if (two.out_of_memory)
    return lack + ", and no world size of 2 or more would fit. Give it a smaller model or batch";
  const int64_t most =
      std::clamp<int64_t>(limit / std::max<int64_t>(1, two.peak_bytes), 2, result.c.world - 1);
  return fmt::format(
      "{}. A rank takes about {} MiB, so the largest world size that would fit is {}", lack,
      two.peak_bytes >> 20, most);
}

void Scripts::add(const CaseResult& result) {
  if (result.breakdown == Breakdown::kRefused) {
    refusals_.emplace(result.c.world, result.outcomes[0].message);
  } else {
    has_started_ = true;
  }
}

Names Scripts::warnings() const {
  if (!has_started_ && !refusals_.empty()) {
    throw UsageError(fmt::format("{} fails on every rank before its first collective: {}",
                                 runner_.ranks().subject_name(), refusals_.begin()->second));
  }
  Names all(warnings_.begin(), warnings_.end());
  for (const auto& [world, error] : refusals_) {
    all.push_back(
        fmt::format("On {} it stops before its first collective, so that was skipped.\n{}",
                    counted(world, "rank"), error));
  }
  return all;
}

}  // namespace rankcheck::harness
