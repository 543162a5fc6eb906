// Internal. What a kind adds to have golden fixtures and recordings.
#pragma once

#include <rankcheck/harness/model/kind.h>

namespace rankcheck::harness {

class Recorder {
 public:
  virtual ~Recorder() = default;

  // For each rank, an object of its results, or null if it had no part. Tensors have "data".
  // Subjects that differ only in the form of a result give the same here.
  virtual Json results(const Trial& trial) const = 0;
  // The keys that such an object may have, and those whose tensors are computed, not just moved.
  virtual Names result_names() const = 0;
  virtual Names by_value() const { return {}; }

  // A saved case with whatever else this subject needs to run it, to the same results if
  // they are to be `compared`.
  virtual Json fitted(const Json& data, const Scope& /*scope*/, bool /*compared*/) const {
    return data;
  }
  // A generated case without what a recording has no use for.
  virtual Json trimmed(const Json& data) const { return data; }

  // Hands one of our own subjects a case that it must refuse, and that Kind::read may refuse too.
  // Throws UsageError if the case is not even that.
  virtual Job refusal_job(const Json& data) const = 0;
};

// Throws UsageError if the kind has none.
const Recorder& recorder_of(const Kind& kind);

}  // namespace rankcheck::harness
