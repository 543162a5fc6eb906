// Internal. Lets the ranks go on that wait at an intervention's point.
//
// Say that two ranks wait, each before its use of one file. Neither then decides whether the other
// gets there. The one whose intervention comes first in the launch's list goes on as soon as both
// have stopped. The other goes on last, when nothing else moves.
#pragma once

#include <filesystem>
#include <fstream>
#include <map>
#include <optional>

namespace rankcheck::harness {

class Holds {
 public:
  // A rank looks for a file there, since its channel may be in use by another of its threads.
  explicit Holds(std::filesystem::path folder) : folder_(std::move(folder)) {}

  // A launcher that is held keeps several ranks from starting, and `rank` is the first.
  void add(size_t intervention, size_t rank, int64_t count) {
    ranks_[intervention] = {rank, count};
    if (ranks_.size() > 1) let_one_go();
  }

  void let_one_go() {
    std::ofstream(folder_ / ("go-" + std::to_string(ranks_.begin()->first))).close();
    ranks_.erase(ranks_.begin());
  }

  // One at most is left waiting.
  std::optional<size_t> held_rank() const {
    return ranks_.empty() ? std::nullopt : std::optional(ranks_.begin()->second.first);
  }
  int64_t count_held() const { return ranks_.empty() ? 0 : ranks_.begin()->second.second; }

 private:
  std::filesystem::path folder_;
  std::map<size_t, std::pair<size_t, int64_t>> ranks_;  // by the intervention's position
};

}  // namespace rankcheck::harness
