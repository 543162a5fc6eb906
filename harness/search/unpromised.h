// Internal. Tells a fault from a use that the subject may never have been meant for.
//
// A search tries such uses too: autocast, say, or a size far beyond the usual ones. What goes wrong
// only there is a warning, and the search then leaves that use alone.
#pragma once

#include <rankcheck/harness/search/cases.h>
#include <rankcheck/harness/search/check.h>

namespace rankcheck::harness {

class UnpromisedUses {
 public:
  UnpromisedUses(CaseRunner& runner, const CheckOptions& options)
      : runner_(runner), options_(options) {}

  // True if the case failed only for being so large: it ran out of time or memory, the subject
  // refused it in so many words, or it failed on one process too.
  bool excuses_size(const CaseResult& result, Cases& cases);

  // The result that counts in place of this one: itself, unless it has an unpromised level and did
  // not pass. `cases` may be null. `has_failed` is true if the search has found a fault already.
  CaseResult weigh(CaseResult result, Cases* cases, bool has_failed);

  const Names& warnings() const { return warnings_; }

 private:
  bool is_sims_own(const CaseResult& failing);

  CaseRunner& runner_;
  const CheckOptions& options_;
  std::set<Value> retired_;
  int64_t too_large_ = INT64_MAX;
  bool has_unrepeated_ = false;
  Names warnings_;
};

}  // namespace rankcheck::harness
