#include <fmt/format.h>
#include <rankcheck/properties/shared/rounding.h>
#include <rankcheck/properties/shared/skips.h>
#include <rankcheck/properties/shared/tensors/answer.h>
#include <rankcheck/properties/test/difference.h>
#include <rankcheck/properties/test/jobs.h>
#include <rankcheck/properties/test/parts.h>

namespace rankcheck::properties {
namespace {

using namespace harness;

// A call is known by the lines that lead to it, and by how many came from those before it.
using CallSite = std::pair<std::string, int64_t>;

struct Assertion {
  CallSite site;
  std::map<int64_t, const Json*> calls;  // by rank

  const Json& first() const { return *calls.begin()->second; }
  std::string where() const { return first().at("where"); }
};

const Json& runs_of(const RankRecord& rank) {
  static const Json none = Json::array();
  return rank.result.contains("runs") ? rank.result["runs"] : none;
}

void add_calls(const Json& run, int64_t rank, const char* name, std::vector<Assertion>& all) {
  std::map<std::string, int64_t> counts;
  if (!run.contains("calls")) return;
  for (const Json& call : run["calls"]) {
    if (call.at("name") != name) continue;
    const CallSite site(call.at("site"), counts[call.at("site")]++);
    auto found = std::ranges::find(all, site, &Assertion::site);
    if (found == all.end()) found = all.insert(found, {site});
    found->calls[rank] = &call;
  }
}

std::vector<Assertion> assertions_in(const Run& run, const char* name) {
  std::vector<Assertion> all;
  for (size_t rank = 0; rank < run.ranks.size(); ++rank) {
    if (const Json& runs = runs_of(run.ranks[rank]); !runs.empty())
      add_calls(runs[kFirstRun], static_cast<int64_t>(rank), name, all);
  }
  return all;
}

constexpr const char* kAsOne = "same_as_one_process";
constexpr const char* kOnAll = "same_on_all_ranks";

Shown value_in(const Json& call) {
  Shown value = Shown::read(call.at("value"));
  if (const std::string other = value.other_in("the value"); !other.empty()) {
    throw UsageError(other +
                     ", which cannot be compared. Give a tensor, an array, a number, a "
                     "string or None, or lists, tuples and dicts of those");
  }
  return value;
}

Outcome misuse(const Assertion& assertion, const std::string& cause) {
  return {.state = Outcome::kUnknown,
          .message = fmt::format("{}: {}: {}", assertion.where(),
                                 assertion.first().value("name", ""), cause),
          .is_misuse = true};
}

// `whose` and `other` are the two sides, as in "rank 1" and "one process".
Outcome tell_difference(const Difference& found, const Assertion& assertion,
                        const std::string& whose, const std::string& other) {
  const std::string headline = fmt::format("value{} differs{} between {} and {}, at {}", found.path,
                                           found.what == "values" ? "" : " in its " + found.what,
                                           whose, other, assertion.where());
  const size_t width = std::max(whose.size(), other.size());
  const auto padded = [&](const std::string& side) { return fmt::format("{:{}}", side, width); };
  Outcome outcome =
      found.what == "values" && found.due.is_numeric()
          ? differing(headline, found.got.array, found.due.array, {}, padded(other), padded(whose))
          : Outcome::broken(fmt::format("{}\n  {}  {}\n  {}  {}", headline, padded(whose),
                                        found.got.describe(), padded(other), found.due.describe()));
  if (found.allowed > 0 && found.distance < 1e-2 * found.due.longest()) {
    outcome.message += fmt::format(
        "\nThey are {:.1e} apart, and rounding explains {:.1e}. If that is close enough, give rtol "
        "or atol.",
        found.distance, found.allowed);
  }
  outcome.tag = assertion.site.first;
  return outcome;
}

constexpr const char* kNanTag = "NaN";

// NaN equals NaN here, so ranks that agree on it have shown nothing.
Outcome agreement_on(const Shown& value, const Assertion& assertion) {
  const auto path = value.nan_in();
  if (!path) return Outcome::holds();
  return {Outcome::kSkipped,
          fmt::format("at {}, value{} is NaN, and every case has such a value\nNaN equals NaN, so "
                      "that hides any fault. Give the test inputs for which it is a number.",
                      assertion.where(), *path),
          kNanTag};
}

// One call of same_as_one_process, on the ranks and in each run of the one process.
class AsOne {
 public:
  AsOne(const Trial& trial, const Assertion& assertion)
      : trial_(trial),
        assertion_(assertion),
        runs_(runs_of(trial.last(Role::kOneProcess)->ranks[0])) {}

  size_t precision() const {
    size_t on_ranks = 0;
    for (const auto& [rank, call] : assertion_.calls)
      on_ranks = std::max(on_ranks, coarsest_in(call->at("dtypes")));
    const Json* alone = call_in(kFirstRun);
    return shared_precision(alone == nullptr ? 0 : coarsest_in(alone->at("dtypes")), on_ranks);
  }

  Outcome judge(size_t nudge) const {
    const Json* alone = call_in(kFirstRun);
    if (alone == nullptr) {
      return misuse(assertion_,
                    fmt::format("rank {} makes this call, and the run on one process makes it less "
                                "often or never. Make it where one process makes it too",
                                assertion_.calls.begin()->first));
    }
    try {
      return compare(value_in(*alone), likeness_in(*alone, nudge), alone->at("joined"));
    } catch (const UsageError& error) {
      return misuse(assertion_, error.what());
    }
  }

 private:
  const Json* call_in(size_t run) const {
    std::vector<Assertion> all;
    if (run < runs_.size()) add_calls(runs_[run], 0, kAsOne, all);
    const auto found = std::ranges::find(all, assertion_.site, &Assertion::site);
    return found == all.end() ? nullptr : &found->first();
  }

  Likeness likeness_in(const Json& call, size_t nudge) const {
    const auto tolerance = [&](const char* name) -> std::optional<double> {
      const Json& given = call.at(name);
      if (given.is_null()) return std::nullopt;
      if (!given.is_number() || given < 0)
        throw UsageError(
            fmt::format("{} must be a number from 0 up, and is {}", name, to_text(given)));
      return given;
    };
    const Json& dim = call.at("joined");
    if (!dim.is_null() && !dim.is_number_integer())
      throw UsageError("joined must be a dimension, such as 0, and is " + to_text(dim));
    Likeness likeness{.rtol = tolerance("rtol"),
                      .atol = tolerance("atol"),
                      .precision = precision(),
                      .nudge = nudge};
    if (call.at("ordered") == false) likeness.unordered = dim.is_null() ? 0 : dim.get<int64_t>();
    return likeness;
  }

  bool changes_in(size_t first, size_t end, const Shown& due, const Likeness& likeness) const {
    for (size_t run = first; run < std::min(end, runs_.size()); ++run) {
      const Json* call = call_in(run);
      if (call == nullptr ||
          first_difference(value_in(*call), due, likeness).state != Difference::kNone)
        return true;
    }
    return false;
  }

  // Why the ranks could not be expected to match; empty if they could.
  std::string chance(const Shown& due, const Likeness& likeness) const {
    if (runs_.size() < kControlRuns) return "";
    if (changes_in(kRepeated, kReseeded, due, likeness)) {
      return "two runs on one process with the same seeds differ\nSeed what it draws from, and "
             "keep "
             "no state from one call of the test to the next.";
    }
    const Json& draws = runs_[kFirstRun].at("draws");
    const Json& on_rank = runs_of(trial_.observation.back().ranks[0]).at(kFirstRun).at("draws");
    const bool is_by_rows = runs_[kMoreRows].value("draws", draws) != draws;
    if (!is_by_rows && (on_rank == draws || !changes_in(kReseeded, kNudged, due, likeness)))
      return "";
    return "what the test draws depends on how much of the data it has\nTurn off its dropout or "
           "sampling, or draw for all the data and then take the rank's part.";
  }

  Outcome compare(Shown due, const Likeness& likeness, const Json& dim) const {
    std::vector<std::pair<std::string, Shown>> sides;
    for (const auto& [rank, call] : assertion_.calls)
      sides.emplace_back(fmt::format("rank {}", rank), value_in(*call));
    if (!dim.is_null()) {
      std::vector<const Shown*> values;
      for (const auto& side : sides) values.push_back(&side.second);
      sides = {{"the joined ranks", joined(values, due, dim)}};
    }
    if (const std::string why = chance(due, likeness); !why.empty())
      return {Outcome::kUnknown, fmt::format("at {}, {}", assertion_.where(), why)};
    for (size_t run = kNudged; run < std::min<size_t>(kMoreRows, runs_.size()); ++run) {
      const Json* call = call_in(run);
      if (call != nullptr) note_movement(due, value_in(*call));
    }
    Outcome outcome = agreement_on(due, assertion_);
    for (const auto& [whose, value] : sides) {
      const Difference found = first_difference(value, due, likeness);
      if (found.state == Difference::kReal)
        return tell_difference(found, assertion_, whose, "one process");
      if (found.state == Difference::kBlurred)
        outcome = Outcome::skipped(
            fmt::format("at {}, the value is always lost in rounding", assertion_.where()));
    }
    return outcome;
  }

  const Trial& trial_;
  const Assertion& assertion_;
  const Json& runs_;
};

std::vector<Assertion> comparisons_in(const Trial& trial) {
  const bool is_comparable = trial.c.world > 1 && !trial.last(Role::kOneProcess)->culprit;
  return is_comparable ? assertions_in(trial.observation.back(), kAsOne) : std::vector<Assertion>();
}

size_t nudge_in(const Trial& trial, const std::vector<Assertion>& assertions) {
  size_t coarsest = 0;
  for (const Assertion& each : assertions)
    coarsest = std::max(coarsest, AsOne(trial, each).precision());
  return coarsest;
}

// A misuse outweighs a fault, and a fault a doubt. A call that holds does not make up for one that
// is given NaN. The first among equals is kept.
void keep_weightier(Outcome& kept, Outcome other) {
  const auto weight = [](const Outcome& each) {
    const bool is_nan = each.state == Outcome::kSkipped && each.tag == kNanTag;
    return std::tuple(each.is_misuse, is_nan ? Outcome::kHolds : each.state, !each.message.empty());
  };
  if (weight(other) > weight(kept)) kept = std::move(other);
}

Outcome same_as_one_process(const Trial& trial) {
  const std::vector<Assertion> assertions = comparisons_in(trial);
  const size_t nudge = nudge_in(trial, assertions);
  Outcome outcome = Outcome::inapplicable(
      trial.c.world == 1 ? kOnlyOneRank
                         : "the test never calls same_as_one_process; call it to check a value");
  for (const Assertion& each : assertions) keep_weightier(outcome, AsOne(trial, each).judge(nudge));
  const std::vector<Assertion> alone = assertions_in(*trial.last(Role::kOneProcess), kAsOne);
  if (assertions.empty() && !alone.empty() && trial.c.world > 1)
    return Outcome::skipped(
        fmt::format("only the one process makes the call at {}", alone[0].where()));
  return outcome;
}

Outcome is_same_on_all(const Assertion& assertion) {
  const Shown due = value_in(assertion.first());
  for (const auto& [rank, call] : assertion.calls) {
    const Difference found = first_difference(value_in(*call), due, {.is_exact = true});
    if (found.state == Difference::kNone) continue;
    return tell_difference(found, assertion, fmt::format("rank {}", rank),
                           fmt::format("rank {}", assertion.calls.begin()->first));
  }
  return assertion.calls.size() > 1 ? agreement_on(due, assertion)
                                    : Outcome::skipped(fmt::format(
                                          "only one rank makes the call at {}", assertion.where()));
}

Outcome same_on_all_ranks(const Trial& trial) {
  if (trial.c.world == 1) return Outcome::inapplicable(kOnlyOneRank);
  Outcome outcome =
      Outcome::inapplicable("the test never calls same_on_all_ranks; call it to check a value");
  for (const Assertion& each : assertions_in(trial.observation.back(), kOnAll)) {
    try {
      keep_weightier(outcome, is_same_on_all(each));
    } catch (const UsageError& error) {
      return misuse(each, error.what());
    }
  }
  return outcome;
}

const Property<Trial> kTestProperties[] = {
    {"same-on-all-ranks",
     "What is given to same_on_all_ranks has the same bits on every rank that gives it.",
     same_on_all_ranks},
    {"same-as-one-process",
     "What is given to same_as_one_process is what that call gets on one process with all the "
     "data.",
     same_as_one_process},
};

}  // namespace

std::vector<PropertyInfo> test_properties() { return list_properties(kTestProperties); }

std::vector<Outcome> judge_test(const Trial& trial) {
  return check_properties(kTestProperties, trial);
}

std::optional<double> nudge_for_controls(const Trial& trial) {
  if (same_as_one_process(trial).state != Outcome::kBroken) return std::nullopt;
  return kPrecisions[nudge_in(trial, comparisons_in(trial))].epsilon;
}

bool fails_alone(const Trial& trial) {
  return trial.last(Role::kOneProcess)->culprit &&
         (trial.c.world == 1 || !assertions_in(trial.observation.back(), kAsOne).empty());
}

}  // namespace rankcheck::properties
