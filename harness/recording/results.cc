#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/harness/data/arrays.h>
#include <rankcheck/harness/model/recorder.h>
#include <rankcheck/harness/recording/results.h>

namespace rankcheck::harness {
namespace {

constexpr size_t kShown = 12;

bool is_tensor(const Json& json) { return json.is_object() && json.contains("dtype"); }

// The keys of `results` are known; anything deeper with keys is a tensor or a later call's results.
void respell(Json& json, const std::string& place, const Names& names, bool is_results) {
  try {
    if (json.is_object() && !is_results) {
      json = with_data(to_array(json));
      return;
    }
    if (json.is_object()) const Fields known(json, names);
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("{}: {}", place, error.what()));
  }
  if (json.is_object()) {
    for (const auto& item : json.items()) {
      respell(item.value(), place + "." + item.key(), names, item.key() == "then");
    }
  }
  for (size_t i = 0; json.is_array() && i < json.size(); ++i) {
    if (json[i].is_structured())
      respell(json[i], fmt::format("{}[{}]", place, i), names, is_results);
  }
}

Json as_value(const Json& element) {
  if (!element.is_string()) return element;
  const auto& text = element.get_ref<const std::string&>();
  return text == "-0" ? Json(0.0) : text.starts_with("0x") ? Json("NaN") : element;
}

std::string shown(const Json& json, size_t start = 0) {
  if (is_tensor(json)) {
    return describe_type(json["dtype"].get<std::string>(), json["shape"].get<Ints>()) + " " +
           shown(json["data"]);
  }
  if (json.is_null()) return "nothing";
  if (json.is_string()) return excerpt(json.get<std::string>());
  if (!json.is_array()) return excerpt(to_text(json));
  Names items(start > 0 ? 1 : 0, "...");
  for (size_t i = start; i < std::min(json.size(), start + kShown); ++i) {
    items.push_back(shown(json[i]));
  }
  if (json.size() > start + kShown) items.emplace_back("...");
  return excerpt(fmt::format("[{}]", fmt::join(items, ", ")), 300);
}

struct Comparison {
  const Names& by_value;
  bool is_recording;

  std::string sides(const std::string& how, const Json& due, const Json& got, size_t at = 0) const {
    const size_t start = at < kShown ? 0 : at - 2;
    return fmt::format("{}\n  {}  {}\n  {}  {}", how, is_recording ? "was" : "due",
                       shown(due, start), is_recording ? "now" : "got", shown(got, start));
  }

  std::string of_lists(const Json& due, const Json& got, bool loosely) const {
    const auto same = [&](const Json& a, const Json& b) {
      return a == b || (loosely && as_value(a) == as_value(b));
    };
    const size_t common = std::min(due.size(), got.size());
    size_t at = 0;
    while (at < common && same(due[at], got[at])) ++at;
    if (due.size() != got.size()) {
      return sides(fmt::format("has a length of {}, not {}", got.size(), due.size()), due, got, at);
    }
    if (at == common) return "";
    const auto sorted = [](const Json& list) {
      Names items;
      for (const Json& item : list) items.push_back(to_text(item));
      std::ranges::sort(items);
      return items;
    };
    return sides(fmt::format("differs from entry {} on{}", at,
                             sorted(due) == sorted(got) ? ", in its order alone" : ""),
                 due, got, at);
  }

  std::string of_values(const Json& due, const Json& got, bool loosely) const {
    if (due.is_array() && got.is_array()) return of_lists(due, got, false);
    if (!is_tensor(due) || !is_tensor(got)) return due == got ? "" : sides("differs", due, got);
    for (const std::string part : {"dtype", "shape"}) {
      if (due[part] != got[part]) return sides("has another " + part, due, got);
    }
    return of_lists(due["data"], got["data"], loosely);
  }

  std::string of_results(const Json& due, const Json& got) const {
    if (!due.is_object() || !got.is_object()) {
      return due == got ? "" : sides("its part differs", due, got);
    }
    Json keys = due;
    if (is_recording) keys.update(got);
    for (const auto& item : keys.items()) {
      const std::string& key = item.key();
      const Json before = due.value(key, Json());
      const Json now = got.value(key, Json());
      if (key == "then" && before.is_array() && now.is_array() && before.size() == now.size()) {
        for (size_t call = 0; call < now.size(); ++call) {
          const std::string how = of_results(before[call], now[call]);
          if (!how.empty()) return fmt::format("in call {}, {}", call + 2, how);
        }
      } else if (const std::string how = of_values(before, now, contains(by_value, key));
                 !how.empty()) {
        return fmt::format("'{}' {}", key, how);
      }
    }
    return "";
  }
};

}  // namespace

Behaviour behaviour_of(const CaseResult& result, const CaseRunner& runner) {
  const Outcome& completed = result.outcomes[0];
  if (completed.state != Outcome::kHolds && result.breakdown != Breakdown::kRaised &&
      result.breakdown != Breakdown::kRefused) {
    return {.failure = completed.message};
  }
  const Run& last = result.observation.back();
  if (last.culprit) return {.refused = last.ranks[*last.culprit].error};
  for (const RankRecord& rank : result.observation[0].ranks) {
    if (rank.result.contains("refused")) return {.refused = rank.result["refused"]};
  }
  return {recorder_of(runner.kind()).results(result.trial(runner.scope()))};
}

void read_expected(const Kind& kind, SavedCase& saved) {
  const Names names = recorder_of(kind).result_names();
  const int64_t world = saved.data.at("world");
  if (std::ssize(saved.expected) != world) {
    throw UsageError("'expected' must have an entry for each of the " + counted(world, "rank"));
  }
  for (const std::string& name : saved.by_value) require_choice("result", name, names);
  respell(saved.expected, "expected", names, true);
}

std::string departure(const SavedCase& saved, const Behaviour& now, bool is_recording) {
  if (!now.failure.empty()) return now.failure;
  if (!saved.refused.empty()) {
    return now.refused.empty()
               ? fmt::format("it was refused ({}), and is now accepted", excerpt(saved.refused))
               : "";
  }
  if (!now.refused.empty()) return fmt::format("it is refused ({})", now.refused);
  const Comparison comparison{saved.by_value, is_recording};
  std::string first;
  std::vector<size_t> others;
  for (size_t rank = 0; rank < saved.expected.size(); ++rank) {
    const std::string how = comparison.of_results(saved.expected[rank], now.results.at(rank));
    if (how.empty()) continue;
    if (first.empty()) {
      first = fmt::format("on rank {}, {}", rank, how);
    } else {
      others.push_back(rank);
    }
  }
  if (others.empty()) return first;
  return fmt::format("{}\nalso on rank{} {}", first, others.size() > 1 ? "s" : "",
                     excerpt(fmt::to_string(fmt::join(others, ", ")), 60));
}

}  // namespace rankcheck::harness
