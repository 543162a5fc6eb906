#include <rankcheck/harness/search/demands.h>

namespace rankcheck::harness {

void require_known_demands(const Kind& kind, const CheckOptions& options) {
  for (const std::string& name : options.required)
    require_choice("property to require", name, kind.property_names());
}

void apply_demands(const CheckOptions& options, Report& report) {
  for (PropertyReport& property : report.properties) {
    if (property.status != Status::kSkipped || !contains(options.required, property.name)) continue;
    property.status = Status::kInDoubt;
    property.message = "it is required, and was skipped\n" + property.message;
  }
  if (!options.is_strict) return;
  for (const std::string& warning : std::exchange(report.warnings, {}))
    report.properties.push_back({kStrict, Status::kFailed, 0, warning});
}

}  // namespace rankcheck::harness
