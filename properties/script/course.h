// Internal. How each rank's training went, as far as several properties and the report need it.
#pragma once

#include <rankcheck/properties/script/history.h>

namespace rankcheck::properties::script {

using Values = std::map<std::string, Digest>;  // by a weight's name

struct Course {
  int64_t steps = 0;
  int64_t skipped = 0;
  int64_t fetched = 0;  // batches, from loaders
  int64_t learnt = 0;   // steps that had a backward pass
  bool has_inputs = false;
  bool has_learnt_from_loader = false;
  int64_t saves = 0;
  std::string where;  // its first step

  std::optional<Look> first_look;
  Look last_look;
  std::map<std::string, Look::Weight> used;  // each weight of any look, as it was first seen
  bool has_changed_in_use = false;           // from one look to another
  int64_t looks_to_change = 0;               // the one that showed it included; or else all
  bool communicates = false;                 // as in any look
  bool is_stage = false;

  // So that two runs can be compared: a digest of all weights after each of the first steps, and at
  // the end; and the "other" set after each of the very first.
  Ints weights;
  Digest last_weights;
  std::vector<Values> early;
  std::optional<size_t> first_change;  // among those

  bool has_trained() const { return steps > 0 || skipped > 0 || has_changed_in_use; }
  // Its model may be a part of one that several ranks hold together.
  bool is_mixed() const { return communicates || is_stage; }
};

struct Courses {
  std::vector<Course> ranks;

  explicit Courses(History& history);
  static const std::vector<Course>& in(const History& history) {
    return history.get<Courses>().ranks;
  }
};

// Whether the first forward and backward pass gave the same bits.
bool did_same_work(const Course& a, const Course& b);

// Whether no weight that the two have is known to differ, and they have the same ones.
bool used_same_weights(const Look& a, const Look& b);

}  // namespace rankcheck::properties::script
