// Internal. All that is kept of a script's run. python/rankcheck/_worker/script/ sends the events.
#pragma once

#include <rankcheck/harness/model/observation.h>
#include <rankcheck/properties/script/files.h>
#include <rankcheck/properties/script/loaders.h>
#include <rankcheck/properties/script/replicas.h>

namespace rankcheck::properties {

class ScriptRecord : public harness::Watcher {
 public:
  ScriptRecord(const ScriptCase& c, const ScriptTerms& terms, harness::Mode mode);

  static const ScriptRecord& of(const harness::Run& run);

  void saw(int rank, const harness::Json& event) override;
  void met(const std::vector<Party>& parties) override { files.met(parties); }
  void end() override;
  int64_t steps(int rank) const override { return steps_[rank]; }

  // Whether the order between the ranks is known, as it is on sim.
  bool has_order;
  bool has_group = false;
  Files files;
  Replicas replicas;
  Loaders loaders;
  // For each rank, the GPUs that its models were on, each with a line.
  std::vector<std::map<int64_t, std::string>> gpus;
  // The first event of a load that put tensors on another rank's GPU, by rank.
  std::map<int64_t, harness::Json> stray_loads;

 private:
  harness::Ints steps_;
};

}  // namespace rankcheck::properties
