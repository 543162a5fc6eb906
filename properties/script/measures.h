// Internal. What a probe has measured of the gradients that a script's optimizers get.
#pragma once

#include <rankcheck/properties/script/history.h>

namespace rankcheck::properties::script {

using Sketch = std::vector<double>;

// One copy of a whole weight, put together from the ranks' shards.
struct Whole {
  int64_t size = 0;
  Sketch gradient;
  Sketch update;  // at a learning rate of our own
  double rate = 1;

  bool operator==(const Whole&) const = default;
};

struct Measures {
  struct Rank {
    std::vector<Measured> rounds;
    std::vector<ModulesCalled::Module> modules;
    std::map<std::string, Sketch> own;  // by a weight's name
  };

  std::vector<Rank> ranks;
  std::string source;        // of the batches, if the probe was to find it
  bool draws = false;        // random numbers, within a forward
  bool has_run_out = false;  // of batches, in its first round

  explicit Measures(History& history);

  // How many every rank has finished.
  size_t rounds() const;
  std::vector<const Measured*> round(size_t number) const;
  // Each weight's copies that differ, by its name. One whose shards leave a gap has none.
  std::map<std::string, std::vector<Whole>> wholes(size_t number) const;

 private:
  const History& history_;
  bool has_learnt_ = false;
};

}  // namespace rankcheck::properties::script
