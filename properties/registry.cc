#include <rankcheck/properties/registry.h>

namespace rankcheck::properties {

const std::vector<const harness::Kind*>& kinds() {
  static const std::vector<const harness::Kind*> all = {
      &script_kind(),                      //
      &test_kind(),                        //
      &gather_kind(),                      //
      &collective_kind("all_gather"),      //
      &collective_kind("all_reduce"),      //
      &collective_kind("reduce_scatter"),  //
      &collective_kind("all_to_all"),      //
      &backend_kind(),                     //
      &loader_kind(),
      &sampler_kind(),
      &stratified_kind(),
      &loss_kind(),
  };
  return all;
}

const harness::Kind& kind_named(std::string_view name) {
  harness::Names names;
  for (const harness::Kind* kind : kinds()) {
    if (kind->name == name) return *kind;
    names.push_back(kind->name);
  }
  throw harness::UsageError(harness::unknown("kind", name, names));
}

}  // namespace rankcheck::properties
