#include <fmt/format.h>
#include <rankcheck/harness/model/recorder.h>
#include <rankcheck/harness/process/channel.h>
#include <rankcheck/harness/recording/recording.h>
#include <rankcheck/harness/recording/results.h>
#include <rankcheck/harness/search/case_runner.h>
#include <rankcheck/harness/search/cases.h>

namespace rankcheck::harness {
namespace {

constexpr int64_t kUsualCases = 100;
constexpr int64_t kPinnedCases = 4;
// A recording is for people to read and commit, so a generated case may not be larger than this.
constexpr size_t kMaxCaseBytes = 16384;
constexpr int kMaxCostly = 3;

Recording take_recording(const Kind& kind, Ranks& ranks, const CheckOptions& options) {
  const Recorder& recorder = recorder_of(kind);
  CaseRunner runner(
      kind, ranks,
      {Contract(kind.contract_keys, options.contract), {}, options.fixed, options.max_world},
      options.timeout);
  const Mode first = options.modes == Modes::kReal ? Mode::kReal : Mode::kSim;
  infer_contract(runner, first);
  runner.scope().subject.erase("numbers");  // They would make cases too large to keep.
  const Scope& scope = runner.scope();
  const Space& space = runner.space();
  const Json contract = scope.contract.to_json();
  Recording recording{{kind.name, "recording", scope.subject.value("versions", Json::object())}};
  std::vector<SavedCase>& saved_cases = recording.fixture.cases;

  int costly = 0;
  const auto run = [&](const Case& c, Mode mode) {
    CaseResult result = runner.run(c, mode);
    if (result.timed_out()) {
      result = runner.run(c, mode, {.timeout = 2 * options.timeout});
    }
    costly += result.timed_out() || result.crashed() ? 1 : 0;
    return behaviour_of(result, runner);
  };

  const bool is_pinned = !options.fixed.empty();
  const int64_t total =
      options.cases.value_or(space.default_cases < kUsualCases ? kPinnedCases : kUsualCases);
  Cases cases(runner, options.seed);
  std::set<std::string> ids;
  for (int64_t tried = 0; std::ssize(saved_cases) < total && tried / 4 < total; ++tried) {
    if (costly >= kMaxCostly) {
      recording.left_out["they were not tried, after repeated crashes or time-outs"] =
          total - std::ssize(saved_cases);
      break;
    }
    const Json sure = space.write(space.without_unpromised(cases.next().typed));
    const Case c = kind.read(kind.spell_out(kind.read(recorder.trimmed(sure)), scope));
    const Json& data = c.data;
    SavedCase saved{case_id(kind.name, contract, data), "A change at " + kind.describe(c),
                    declarations_from(contract), data};
    if (!ids.insert(saved.id).second) continue;
    const Behaviour behaviour = run(c, first);
    if (!behaviour.failure.empty()) {
      ++recording.left_out[behaviour.failure.substr(0, behaviour.failure.find('\n'))];
      continue;
    }
    saved.expected = behaviour.results;
    saved.refused = behaviour.refused;
    if (saved.refused.empty()) saved.by_value = recorder.by_value();
    if (!is_pinned && to_text(saved.expected).size() + to_text(data).size() > kMaxCaseBytes)
      continue;
    // What a second run does not repeat would be called a change later.
    const bool on_gloo =
        options.modes == Modes::kBoth && saved.refused.empty() && c.world <= kMaxRealWorld;
    if (departure(saved, run(c, on_gloo ? Mode::kReal : first), true).empty()) {
      saved_cases.push_back(std::move(saved));
    } else {
      ++recording.left_out["a second run gave another result"];
    }
  }
  return recording;
}

}  // namespace

Recording record(const Kind& kind, Ranks& ranks, const CheckOptions& options) {
  if (options.cases && *options.cases < 1) throw UsageError("a recording needs at least one case");
  try {
    return take_recording(kind, ranks, options);
  } catch (const ProtocolError& error) {
    throw UsageError(
        fmt::format("{} broke the worker protocol: {}", ranks.subject_name(), error.what()));
  }
}

}  // namespace rankcheck::harness
