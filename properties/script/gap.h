// Internal. One round of a script on its ranks, beside the same round on one process.
#pragma once

#include <rankcheck/properties/script/measures.h>
#include <rankcheck/properties/shared/gradients.h>

namespace rankcheck::properties::script {

class Gap {
 public:
  // A weight has one of these for each of its copies that differ.
  struct Weight : Gradients {
    int64_t size = 0;
    Gradients update;
    double rates = 1;  // the ranks' learning rate, divided by that of one process
  };
  enum Fit {
    kAgrees,
    kClose,    // Rounding does not explain it, but it is too small to matter.
    kBlurred,  // It is large, and yet half precision or the optimizer may explain it.
    kDiffers,
  };

  struct Terms {
    bool by_updates;  // takes each update in the place of its gradient
    bool has_own;     // A weight whose copies differ may be each rank's own, and is left out.
  };

  // Both have finished that round.
  Gap(const Measures& ranks, const Measures& alone, size_t round, Terms terms);

  // Of the ranks' gradient to `factor` times that of one process.
  Fit fit(const Weight& weight, double factor) const;
  Fit fit(double factor) const;
  // The distance as a share of what is due, where no weight counts as much shorter than the rest.
  double error(const Weight& weight, double factor) const;
  // The distance that rounding explains for all weights together.
  double allowed() const;

  // Whether both have computed one function, as far as their losses and outputs show. The losses
  // may differ by factors of the world size.
  bool is_same_work() const;
  // Which of Measured's losses those are.
  std::set<size_t> same_losses() const;
  // Whether every rank has the very same loss, which is that of the one process.
  bool have_all_whole_loss() const;
  // The first module from which on their outputs differ; null if their last ones agree.
  const ModulesCalled::Module* first_other_output() const;
  // The nearest module that holds this weight and was called on one process; null if none was.
  const ModulesCalled::Module* module_of(const std::string& weight) const;

  bool has_copies_that_differ() const;
  const Precision& precision() const { return kPrecisions[precision_]; }
  bool is_coarse() const { return precision_ > kFloat32; }
  const Measures& ranks() const { return ranks_; }
  const Measures& alone() const { return alone_; }
  const Measured& on_rank_zero() const { return *ranks_.round(round_)[0]; }
  const Measured& on_one() const { return *alone_.round(round_)[0]; }

  std::vector<Weight> weights;  // none if the two cannot be compared
  Gradients whole;              // all of those, end to end
  bool is_by_updates;
  bool is_linear = false;  // The one process's update follows its gradient, as under SGD.
  double share = 0;        // of the one process's values that were compared

 private:
  double length(const Weight& weight) const;
  double loss_slack() const;
  bool has_same_output(const ModulesCalled::Module& own, const ModulesCalled::Module& due) const;

  const Measures& ranks_;
  const Measures& alone_;
  size_t round_;
  size_t precision_ = kFloat32;
  double length_ = 0;     // of the one process's whole gradient
  double underflow_ = 0;  // the most that a value loses on its way between the ranks
  bool is_clipped_by_value_ = false;
};

// Whether ranks with different gradients have made the same update, and so reduce within it.
bool reduces_late(const Measures& dealt);

// Whether the gradient has grown less than its gain from the first round to the second.
bool does_clip(const Measures& measures);

}  // namespace rankcheck::properties::script
