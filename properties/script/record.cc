#include <rankcheck/properties/script/record.h>

namespace rankcheck::properties {

using namespace harness;

ScriptRecord::ScriptRecord(const ScriptCase& c, const ScriptTerms& terms, Mode mode)
    : has_order(mode == Mode::kSim),
      files(c, terms),
      replicas(terms),
      loaders(c.world),
      gpus(c.world),
      steps_(c.world) {}

const ScriptRecord& ScriptRecord::of(const Run& run) {
  return dynamic_cast<const ScriptRecord&>(*run.watcher);
}

void ScriptRecord::saw(int rank, const Json& event) {
  files.saw(rank, event);
  const Json& what = event.at("what");
  if (what == "step") {
    steps_[rank] = event.at("step");
    replicas.saw_step(rank, event);
  }
  has_group = has_group || what == "group";
  if (what == "end") replicas.saw_end(rank, event);
  if (what == "load") stray_loads.try_emplace(rank, event);
  for (const int64_t gpu : event.value("gpus", Ints()))
    gpus[rank].try_emplace(gpu, event.at("where"));
  if (!event.contains("time")) loaders.saw(rank, event);
}

void ScriptRecord::end() {
  files.end();
  replicas.end();
  loaders.end();
  if (has_order) return;
  files.races.clear();
  files.clash.reset();
}

}  // namespace rankcheck::properties
