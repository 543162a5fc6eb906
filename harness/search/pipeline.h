// Internal. Examines a search's cases in order. While simulated ranks run one case, this process
// judges the one before and prepares the one after. Ranks never run two cases at once, since a
// subject may use a file or a port that two runs would fight over.
#pragma once

#include <rankcheck/harness/search/examiner.h>

#include <deque>

namespace rankcheck::harness {

class Pipeline {
 public:
  // `source` is asked for `count` cases at most.
  Pipeline(Examiner& examiner, Group group, std::function<Json()> source, int64_t count)
      : examiner_(examiner), group_(group), source_(std::move(source)), unprepared_(count) {}

  // May be called `count` times.
  Examined next();

 private:
  void prepare();
  Examined observe(std::deque<std::function<void()>> chores);

  Examiner& examiner_;
  Group group_;
  std::function<Json()> source_;
  int64_t unprepared_;
  std::optional<Examined> prepared_;
  std::optional<Examined> observed_;
};

}  // namespace rankcheck::harness
