#include <rankcheck/properties/script/replicas.h>

namespace rankcheck::properties {
namespace {

using namespace harness;

constexpr size_t kMaxOpenSteps = 128;

std::string model_of(const Json& set) {
  return to_text({set.at("sort"), set.at("members"), set.at("model")});
}

// The first of the set's parameters that both ranks have, and for which `part` differs.
std::optional<std::string> first_difference(const Json& a, const Json& b, const char* part,
                                            const std::set<std::string>* only = nullptr) {
  if (!a.contains(part) || !b.contains(part) || a[part] == b[part]) return std::nullopt;
  const Json& others = b.at("names");
  for (size_t index = 0; const Json& name : a.at("names")) {
    const Json& own = a[part].at(index++);
    const auto other = static_cast<size_t>(std::ranges::find(others, name) - others.begin());
    if (other < others.size() && own != b[part].at(other) &&
        (only == nullptr || only->contains(name)))
      return name;
  }
  return std::nullopt;
}

Drift::Cause cause_of(const Json& a, const Json& b, const std::set<std::string>* only) {
  if (!a.contains("gradients")) return Drift::kUnknown;
  if (first_difference(a, b, "before", only)) return Drift::kWeights;
  if (first_difference(a, b, "gradients", only))
    return a.value("synced", true) && b.value("synced", true) ? Drift::kGradients
                                                              : Drift::kUnreduced;
  return a.at("settings") != b.at("settings") ? Drift::kSettings : Drift::kState;
}

}  // namespace

void Replicas::saw_step(int rank, const Json& event) {
  for (Json set : event.at("sets")) {
    for (const char* key : {"step", "where", "settings", "batch"})
      set[key] = event.value(key, Json());
    const Json& names = set.at("names");
    const std::string name = model_of(set) + (names.empty() ? "" : names[0].get<std::string>());
    const int64_t calls = set.at("calls");
    Latest& latest = latest_[{name, rank}];
    latest = {calls, latest.calls == calls ? latest.repeat + 1 : 0, set["step"], set["where"]};
    of_model_[{model_of(set), rank}] = latest;
    auto paired = std::ranges::find_if(open_, [&](const Paired& each) {
      return each.calls == calls && each.repeat == latest.repeat && each.set == name;
    });
    if (paired == open_.end() && open_.size() >= kMaxOpenSteps) {
      // With no collective between, a rank can run far ahead. Its first steps are the ones to keep.
      if (open_.front().set == name && open_.front().calls == calls) continue;
      compare(open_.front());
      open_.pop_front();
    }
    if (paired == open_.end()) paired = open_.insert(paired, {name, calls, latest.repeat});
    const size_t members = set["members"].size();
    paired->ranks[rank] = std::move(set);
    if (paired->ranks.size() < members) continue;
    compare(*paired);
    compare_batches(*paired);
    open_.erase(paired);
  }
}

void Replicas::compare(const Paired& paired) {
  const auto& [rank, own] = *paired.ranks.begin();
  if (paired.ranks.size() < 2 || own["names"].empty() || terms_.replicas == ScriptTerms::kNone)
    return;
  const bool is_promised = own["sort"] != "other" || terms_.replicas == ScriptTerms::kAll;
  const auto [equal, is_first] = started_equal_.try_emplace(paired.set);
  if (!is_promised && is_first && own.contains("before")) {
    for (const Json& name : own["names"]) {
      const std::set<std::string> one = {name.get<std::string>()};
      const auto agrees = [&](const auto& each) {
        return each.second.contains("before") &&
               !first_difference(paired.ranks.begin()->second, each.second, "before", &one);
      };
      if (std::ranges::all_of(paired.ranks, agrees)) equal->second.insert(*one.begin());
    }
  }
  compared += is_promised ? 1 : 0;
  const auto* only = is_promised ? nullptr : &equal->second;
  std::optional<Drift>& found = is_promised ? drift : unwrapped_drift;
  for (const auto& [other, theirs] : paired.ranks) {
    if (found && found->steps[0] <= own["step"]) return;
    const auto parameter = first_difference(own, theirs, "after", only);
    if (!parameter) continue;
    found = {cause_of(own, theirs, only),   *parameter,   {rank, other},
             {own["step"], theirs["step"]}, own["where"], {own["settings"], theirs["settings"]}};
  }
}

void Replicas::compare_batches(const Paired& paired) {
  const Json& own = paired.ranks.begin()->second;
  const bool are_replicas = own["sort"] == "ddp" || own["sort"] == "sharded" ||
                            (own["sort"] == "other" && terms_.replicas == ScriptTerms::kAll);
  const auto has_batch = [](const auto& each) { return !each.second["batch"].is_null(); };
  if (!are_replicas || paired.ranks.size() < 2 || !std::ranges::all_of(paired.ranks, has_batch))
    return;
  Batches& all = batches[to_text(own["members"])];
  if (all.steps++ == 0) {
    for (const auto& each : paired.ranks) all.members.push_back(each.first);
    all.classes.resize(all.members.size());
    all.where = own["where"];
  }
  // Each optimizer has its own batches, which may each be constant.
  if (!all.first.contains(paired.set)) all.first[paired.set] = own["batch"];
  all.varies |= all.first[paired.set] != own["batch"];
  std::map<std::pair<int64_t, std::string>, int64_t> classes;
  for (size_t index = 0; const auto& each : paired.ranks) {
    int64_t& own_class = all.classes[index++];
    own_class = classes.try_emplace({own_class, to_text(each.second["batch"])}, classes.size())
                    .first->second;
  }
}

void Replicas::saw_end(int rank, const Json& event) {
  for (const Json& set : event.at("sets")) at_end_[model_of(set)][rank] = set;
}

// A step that no other rank takes is never paired. Its harm shows at the end, unless the ranks have
// been brought together again, as DDP's join does.
void Replicas::end() {
  for (const Paired& paired : open_) compare(paired);
  for (const auto& [model, ranks] : at_end_) {
    const auto& [rank, own] = *ranks.begin();
    for (const auto& [other, theirs] : ranks) {
      const Latest& a = of_model_[{model, rank}];
      const Latest& b = of_model_[{model, other}];
      const auto parameter = first_difference(own, theirs, "after");
      if (drift || terms_.replicas == ScriptTerms::kNone || !parameter) continue;
      if (a.step == 0 && b.step == 0) unstepped_difference = *parameter;
      if (std::tie(a.calls, a.repeat) == std::tie(b.calls, b.repeat)) continue;
      drift = {Drift::kUnstepped,
               *parameter,
               {rank, other},
               {a.step, b.step},
               a.step > b.step ? a.where : b.where};
    }
  }
}

}  // namespace rankcheck::properties
