#include <rankcheck/harness/model/fixture.h>
#include <rankcheck/properties/collective/case.h>
#include <rankcheck/properties/gather/case.h>
#include <rankcheck/tools/fuzz/target.h>

using namespace rankcheck;

void fuzz(std::string_view input) {
  try {
    const harness::Fixture fixture = harness::parse_fixture(input);
    const std::string text = harness::format_fixture(fixture);
    if (harness::format_fixture(harness::parse_fixture(text)) != text) std::abort();
    for (const harness::SavedCase& saved : fixture.cases) {
      if (fixture.kind == "gather") {
        properties::GatherCase::read(saved.data).write();
      } else {
        properties::CollectiveCase::read(properties::Collective::named(fixture.kind), saved.data)
            .write();
      }
    }
  } catch (const harness::UsageError&) {
    return;
  }
}
