// The sharded and the stratified sampler: what one rank yields in one epoch.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace rankcheck::reference {

struct Sharding {
  int64_t size = 0;
  int64_t world = 1;
  bool shuffle = true;
  int64_t seed = 0;
  int64_t epoch = 0;
  bool drop_last = false;
  bool pad = true;
  std::string order = "python";  // see shuffles.h
  int64_t start = 0;             // how much of the order was dealt before a resume
};

// Throws std::invalid_argument for a negative size, or a rank that isn't in the world.
std::vector<int64_t> sharded_indices(const Sharding& sharding, int64_t rank);

struct Stratification {
  std::vector<int64_t> labels;
  int64_t batch_size = 1;
  std::string strategy = "oversample";  // or "undersample"
  int64_t world = 1;
  int64_t seed = 0;
  int64_t epoch = 0;
  bool ignite_length = false;  // count batches as Ignite does, ignoring the leftover slots
};

// Throws std::invalid_argument for an unknown strategy, no labels, a rank that isn't in the
// world, a batch smaller than the number of groups, or a group smaller than the world.
std::vector<std::vector<int64_t>> stratified_batches(const Stratification& stratification,
                                                     int64_t rank);

}  // namespace rankcheck::reference
