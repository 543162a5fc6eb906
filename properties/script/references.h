// Internal. The probes that hold a script's gradient to one process.
//
// The first is one process by itself, and leaves its weights and its batch for the others. In the
// twin, every rank gets that batch. For the joined reference the ranks are dealt their own batches,
// and one process then gets all of those.
#pragma once

#include <rankcheck/properties/script/measures.h>
#include <rankcheck/properties/script/probes.h>

namespace rankcheck::properties::script {

class References {
 public:
  struct Measurement {
    const Measures& measures;
    std::string trouble;  // why it has no round, as the end of a sentence; or else empty
  };

  explicit References(const harness::Trial& trial) : trial_(trial) {}

  // Each throws Wanted until its run has been made.
  Measurement first();
  Measurement twin();
  Measurement dealt();
  Measurement joined();
  // One process with a copy of its batch for each rank, whose backward passes give no gradient.
  Measurement silent();

 private:
  struct Terms;

  Measurement measure(const Terms& terms) const;
  std::string name_of_batch(int64_t rank) const;

  const harness::Trial& trial_;
  std::string source_;
};

}  // namespace rankcheck::properties::script
