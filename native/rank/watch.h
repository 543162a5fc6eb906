// Internal. Sees what torch's operators do on this thread, for as long as it lives.
#pragma once

#include <ATen/record_function.h>
#include <rankcheck/harness/data/json.h>

#include <set>

namespace rankcheck::native {

// Only one may live on a thread at a time.
class Watch {
 public:
  explicit Watch(bool of_draws = false);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  // The names of the floats that the operators gave, finest first.
  harness::Names floats() const;
  // The size of each result for which the default generator was used, if that is watched.
  const harness::Ints& draws() const { return draws_; }

 private:
  static void note(const at::RecordFunction& call, at::ObserverContext* context);

  std::set<at::ScalarType> dtypes_;
  std::optional<harness::Json> state_;  // the generator's
  harness::Ints draws_;
  at::CallbackHandle handle_;
};

}  // namespace rankcheck::native
