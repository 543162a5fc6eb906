// Internal. Drives a sampler that is made anew for each pass, as C++ samplers and programs in other
// languages are: the counterpart of rankcheck._worker.drivers.sampler.
#pragma once

#include <rankcheck/harness/model/recorder.h>
#include <rankcheck/harness/model/subject.h>

namespace rankcheck::properties {

// What one pass is to be. SamplerSetup, in the C++ API, says what each field means.
struct PassRequest {
  int64_t world = 1;
  int64_t rank = 0;
  int64_t size = 0;
  harness::Ints labels;
  int64_t batch_size = 1;
  bool shuffle = true;
  int64_t seed = 0;
  int64_t epoch = 0;
  bool drop_last = false;
  std::string strategy;
  std::optional<std::string> state;
  std::optional<int64_t> stop_after;
};

struct PassReply {
  harness::Ints indices;
  std::vector<harness::Ints> batches;
  std::optional<int64_t> length;
  std::string state;
};

using RunPass = std::function<PassReply(const PassRequest&)>;

// The description of a sampler that takes these options. Throws UsageError for an unknown one.
harness::Json describe_sampler(const harness::Names& takes);

// Does one rank's task.
harness::Json drive_sampler(const harness::Names& takes, const RunPass& run,
                            const harness::Json& task);

// For a sampler of either kind in another language: docs/protocol.md.
harness::ProgramDriver sampler_program(const harness::Json& common, const harness::Names& takes,
                                       const harness::Ask& ask);

// The results of a sampler of either kind, as fixtures keep them.
const harness::Recorder& sampler_recorder();
const harness::Recorder& stratified_recorder();

}  // namespace rankcheck::properties
