#include <rankcheck/harness/process/peer.h>
#include <rankcheck/harness/search/cases.h>

namespace rankcheck::harness {
namespace {

constexpr int kFirstAttempts = 3000;

}  // namespace

Cases::Cases(const CaseRunner& runner, uint64_t seed) : runner_(runner), draw_(seed) {
  const Scope& scope = runner.scope();
  std::set<std::string> seen;
  for (const Json& proposed : runner.kind().small_cases(scope)) {
    if (proposed["world"] > scope.pinned("world", scope.max_world)) continue;
    auto data = runner.admit(proposed);
    if (data && seen.insert(to_text(*data)).second) small_.push_back(*std::move(data));
  }
  std::ranges::reverse(small_);
}

Json Cases::next() {
  if (!small_.empty()) {
    Json data = std::move(small_.back());
    small_.pop_back();
    any_ = true;
    return data;
  }
  std::map<std::string, int> reasons;
  const auto start = Clock::now();
  // A search that has had a case knows that there are some, and tries for longer.
  for (int attempt = 0; attempt < kFirstAttempts * (any_ ? 100 : 1); ++attempt) {
    std::string reason;
    if (auto data = runner_.admit(runner_.kind().random_case(draw_, runner_.scope()), &reason)) {
      any_ = true;
      return *std::move(data);
    }
    ++reasons[reason];
    if (!any_ && attempt > 20 && seconds_since(start) > 5) break;
  }
  throw UsageError(
      "no case fits --fix and the contract: " +
      std::ranges::max_element(reasons, {}, [](const auto& each) { return each.second; })->first);
}

}  // namespace rankcheck::harness
