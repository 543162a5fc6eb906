// Internal. Turns failing cases into distinct faults: shrunk, repeated on fresh processes, and
// confirmed on real ones.
#pragma once

#include <rankcheck/harness/search/case_runner.h>
#include <rankcheck/harness/search/check.h>

namespace rankcheck::harness {

struct Fault {
  Signature signature;
  CaseResult smallest;
  std::vector<Trait> traits;
  // Other ways in which this fault shows, with a headline for each.
  std::map<Signature, std::string> also;
  int64_t found_after = 0;  // cases
  bool flaky = false;
  bool early_read = false;  // of an async result
  // False if real processes do not share it, and it is not one of those that count even so.
  bool certain = true;
  std::string on_gloo;
};

class Triage {
 public:
  // With `as_is`, cases are not shrunk.
  Triage(CaseRunner& runner, const CheckOptions& options, bool as_is);

  // Takes a case that failed, the `number`th of the search. Returns its result, which is a new
  // one if the failure turned out to be sim's own.
  CaseResult consider(CaseResult failing, int64_t number);

  const std::vector<Fault>& faults() const { return faults_; }

  std::function<void()> on_shrinking;

 private:
  CaseResult consider_first(CaseResult failing, int64_t number);
  bool is_explained(const CaseResult& failing) const;
  Fault isolate(const CaseResult& failing);
  bool absorb(const Fault& fault);
  void confirm(Fault& fault);
  bool reads_early(const CaseResult& failing);

  CaseRunner& runner_;
  const CheckOptions& options_;
  bool as_is_;
  std::vector<Fault> faults_;
  std::map<Signature, int> fruitless_;  // shrinks that led to no new fault
  std::set<Signature> told_;
  int unrepeated_ = 0;  // failures that fresh processes did not repeat
};

}  // namespace rankcheck::harness
