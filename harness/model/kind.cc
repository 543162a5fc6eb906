#include <fmt/format.h>
#include <rankcheck/harness/model/kind.h>
#include <rankcheck/harness/model/recorder.h>
#include <rankcheck/harness/model/report.h>

namespace rankcheck::harness {

std::vector<PropertyInfo> all_properties(const Kind& kind) {
  std::vector<PropertyInfo> properties = kind.properties();
  properties.insert(
      properties.begin(),
      {kCompletes, "No rank raises, crashes or hangs, and the ranks' collectives match."});
  return properties;
}

std::vector<Field> widest_fields(const Kind& kind) {
  Scope scope{Contract(kind.contract_keys(), {})};
  scope.terms = kind.terms(scope);
  return kind.space(scope).fields;
}

const Recorder& recorder_of(const Kind& kind) {
  if (const Recorder* recorder = kind.recorder()) return *recorder;
  throw UsageError(fmt::format(
      "the kind {} has no golden fixtures or recordings; use `rankcheck check {} SUBJECT`",
      kind.name(), kind.name()));
}

}  // namespace rankcheck::harness
