// Internal. A script's evaluations, and the numbers that it has reported since the first.
#pragma once

#include <rankcheck/properties/script/history.h>

namespace rankcheck::properties::script {

// Forwards of one model that follow each other and learn nothing.
struct Evaluation {
  // The pass over a loader that has fed it.
  struct Pass {
    PassBegun start;
    Digest first_batch;
    int64_t batches = 0;
    int64_t drawn = 0;
  };

  int64_t steps = 0;  // that came before it
  int64_t nth = 0;    // since the last of those
  int64_t first = 0;  // the numbers of its forwards
  int64_t last = 0;
  Evaluated::Start start;
  bool draws = false;  // its batches, by chance
  std::shared_ptr<const Pass> pass;

  int64_t forwards() const { return last - first + 1; }
  Digest first_batch() const {
    return pass && pass->first_batch ? pass->first_batch : start.digest;
  }
};

// One number in one line of a rank's output.
struct Column {
  int64_t rank = 0;
  std::string form;  // the line, without its numbers
  size_t position = 0;
  // Where the run was, and how many such lines it had printed there.
  int64_t steps = 0;
  int64_t forwards = 0;
  int64_t nth = 0;

  auto operator<=>(const Column&) const = default;
};

struct Figure {
  double value = 0;
  double unit = 0;  // of its last digit
  std::string text;
  std::shared_ptr<const std::string> line;
  bool is_redrawn = false;  // as a progress bar is, whenever its clock says so
};

class Evaluations {
 public:
  explicit Evaluations(History& history);

  // Whether lines of its form also come in the middle of an evaluation.
  bool is_progress(const Column& column) const { return progress_.contains(column.form); }

  std::vector<std::vector<Evaluation>> ranks;  // the first few of each, and the last few
  std::map<Column, Figure> figures;

 private:
  void add(int rank, const Evaluated& forward);
  void read(int rank, const Reported& reported);

  const History& history_;
  std::vector<std::shared_ptr<Evaluation::Pass>> passes_;  // that no forward has learnt from yet
  std::set<std::string> progress_;
};

}  // namespace rankcheck::properties::script
