// Internal. The cases of a search, in an order that makes a short search thin and never lopsided:
//
//   1. the kind's own first cases, if it has any, those that it aims, and the plain case;
//   2. cases that between them have every value of every field;
//   3. large sizes, and the sizes that the subject's source names;
//   4. cases that between them have every pair of values;
//   5. the named sizes again, in each level of a field that asks for that;
//   6. every small size on every number of ranks, for a field that asks for that;
//   7. random cases, without end.
//
// Steps 2 and 4 are greedy. Each aims at the first value or pair that no case has had, builds a few
// cases that should have it, and takes the one that has most else that is new. What a case has is
// read back from it, so pins, and fields that get in each other's way, need no rules of their own.
// The costly values of a field go through these steps by themselves, on their own turns.
#pragma once

#include <rankcheck/harness/search/case_runner.h>
#include <rankcheck/harness/search/pairs.h>

#include <deque>

namespace rankcheck::harness {

class Cases {
 public:
  Cases(const CaseRunner& runner, uint64_t seed);

  // Throws UsageError if the pinned fields and the contract allow no case.
  Case next();
  // The next of the space's aimed cases, if one is left; and how many are.
  std::optional<Case> next_aimed(bool more);
  int64_t aimed_left() const { return aimed_left_; }

  // No later case has this level, or is as large as this.
  void retire(Value value);
  void retire_sizes_from(int64_t size) { too_large_ = std::min(too_large_, size); }

  // The numbers in the subject's source that no case was built round.
  Ints untried_numbers() const;

 private:
  struct Aim {
    std::vector<Value> values;
    // For a case whose other fields are as usual: the number in the source that it stands for, or
    // 0.
    std::optional<int64_t> number;
    // For a case whose other fields are random.
    bool is_swept = false;
  };

  void aim_at_values();
  void aim_at_pairs();
  void aim_at_sweeps();
  void aim_at_numbers(std::vector<Aim>& later);

  void set_costly_aims_apart();
  bool is_wanted(const Aim& aim) const;

  int64_t random_value(size_t field, int64_t world);
  Ints usual_point(const Aim& aim) const;
  Ints random_point();
  Ints greedy_point(const Aim& aim);
  std::any build(Ints point, const Aim& aim);
  std::optional<Case> take(const Aim& aim);
  Case random_case();

  const CaseRunner& runner_;
  const Space& space_;
  Draw draw_;
  std::vector<Value> pins_;
  std::vector<Ints> values_;  // by field, without those that are retired
  Pairs pairs_;
  std::deque<Aim> aims_;
  std::optional<size_t> costly_field_;
  std::deque<Aim> costly_aims_;
  int64_t turn_ = 0;
  bool is_costly_turn_ = false;
  std::vector<Json> first_;
  std::set<std::string> aimed_;
  int64_t aimed_left_ = 0;
  std::set<int64_t> untried_numbers_;
  int64_t too_large_ = INT64_MAX;
  bool any_ = false;
};

}  // namespace rankcheck::harness
