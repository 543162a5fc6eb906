#include <fmt/format.h>
#include <rankcheck/harness/model/kind.h>
#include <rankcheck/harness/model/recorder.h>
#include <rankcheck/harness/model/report.h>

namespace rankcheck::harness {

const Run* Trial::last(Role role) const {
  for (size_t index = observation.size(); index > 0; --index) {
    if (jobs[index - 1].role == role) return &observation[index - 1];
  }
  return nullptr;
}

Kind::Kind(KindInfo info) : KindInfo(std::move(info)) {
  properties.insert(
      properties.begin(),
      {kCompletes, "No rank raises, crashes or hangs, and the ranks' collectives match."});
  Names values = property_names();
  values[0] = "none";
  contract_keys.push_back({.name = kUnchecked,
                           .values = std::move(values),
                           .meaning = "the properties to leave out",
                           .form = ContractKey::kList,
                           .is_quiet = true});
}

Names Kind::property_names() const {
  Names names;
  std::ranges::transform(properties, std::back_inserter(names), &PropertyInfo::name);
  return names;
}

std::vector<Field> widest_fields(const Kind& kind) {
  Scope scope{Contract(kind.contract_keys, {})};
  scope.terms = kind.terms(scope);
  return kind.space(scope).fields;
}

const Recorder& recorder_of(const Kind& kind) {
  if (kind.recorder != nullptr) return *kind.recorder;
  throw UsageError(fmt::format(
      "the kind {} has no golden fixtures or recordings; use `rankcheck check {} SUBJECT`",
      kind.name, kind.name));
}

}  // namespace rankcheck::harness
