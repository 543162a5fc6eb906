// Checks a C++ sampler:
//
//   const auto run = [](const rankcheck::SamplerSetup& setup) {
//     MySampler sampler(setup.size, setup.world, setup.rank);
//     sampler.set_epoch(setup.epoch);
//     return rankcheck::SamplerEpoch{.indices = {sampler.begin(), sampler.end()}};
//   };
//   const auto result = rankcheck::check_sampler({run, {"epoch"}});
//   EXPECT_TRUE(result.passed()) << result;
#pragma once

#include <rankcheck/properties/check.h>

#include <c10/util/intrusive_ptr.h>

#include <functional>
#include <set>
#include <vector>

namespace c10d {
class Backend;
}

namespace rankcheck {

struct SamplerSetup {
  const c10::intrusive_ptr<c10d::Backend>& group;
  int64_t world = 1;
  int64_t rank = 0;
  int64_t size = 0;
  std::vector<int64_t> labels;  // for a stratified sampler, one for each sample
  int64_t batch_size = 1;       // always set for a stratified sampler

  // Each of these varies only if the subject takes it.
  bool shuffle = true;
  int64_t seed = 0;
  int64_t epoch = 0;
  bool drop_last = false;
  std::string strategy = "oversample";  // or "undersample"

  // If it takes "state": what to load after setting the epoch, and how many items to yield before
  // stopping to save a state.
  std::optional<std::string> state;
  std::optional<int64_t> stop_after;
};

struct SamplerEpoch {
  // One or the other.
  std::vector<int64_t> indices;
  std::vector<std::vector<int64_t>> batches;

  std::optional<int64_t> length;  // how many items the sampler said that it would yield
  std::string state;              // in any form, if it was asked to stop
};

struct SamplerSubject {
  // Makes a fresh sampler for this rank, and runs it.
  std::function<SamplerEpoch(const SamplerSetup&)> run;
  // Any of "shuffle", "seed", "epoch", "drop_last", "batch_size", "strategy" and "state".
  std::set<std::string> takes;
};

Result check_sampler(SamplerSubject sampler, const Options& options = {});
Result check_stratified(SamplerSubject sampler, const Options& options = {});

}  // namespace rankcheck
