// Internal. The part of a case that gathers, collectives and backends share: who takes part, in
// which layouts, with what sort of values, and in which of autograd's modes.
#pragma once

#include <rankcheck/harness/model/kind.h>
#include <rankcheck/properties/shared/tensors/view.h>

namespace rankcheck::properties {

// How the first call is made, and any that repeats it. Other calls are made as in training.
enum class GradMode {
  kGrad,
  kNoGrad,
  kUntracked,      // no input needs a gradient
  kSomeUntracked,  // one member's does not, and there is no backward pass
  kBackward,       // with a backward pass, though the contract has no gradient
  kSomeUntrackedBackward,
  kInference,
  kAutocast,
};
const harness::Names& grad_modes();

struct Setting {
  int64_t world = 2;
  // The group that is passed to the subject, which may be all ranks. Empty: none is passed.
  harness::Ints group;
  // For each member.
  std::vector<Layout> layout = std::vector<Layout>(members());
  std::vector<Layout> upstream_layout = std::vector<Layout>(members());
  Style values = Style::kPlain;
  int64_t seed = 0;
  GradMode mode = GradMode::kGrad;
  int64_t untracked = 0;  // the member, in the modes that have one
  // The same calls are first made on another subgroup of the same size, and not judged.
  bool after_another = false;

  int64_t members() const { return group.empty() ? world : std::ssize(group); }
  int64_t rank_of(int64_t member) const { return group.empty() ? member : group[member]; }
  bool is_subgroup() const { return members() < world; }
  bool has_untracked() const {
    return mode == GradMode::kSomeUntracked || mode == GradMode::kSomeUntrackedBackward;
  }
};

// What the contract of a gather or a collective says of how it is called.
struct CallTerms {
  CallTerms() = default;
  CallTerms(const harness::Contract& contract, bool tracks, bool has_gradient);

  bool tracks = false;        // a float input needs a gradient
  bool has_gradient = false;  // and the one that it gets is judged
  bool keeps_upstream = true;
  bool all_ranks_call = false;
  bool is_local = false;  // one call is given all ranks' inputs, and has no backward pass
};

// How one call is made.
struct Manner {
  Manner(const Setting& setting, const CallTerms& terms, bool is_first, Dtype dtype);

  // Adds "mode" and "track" to a member's call, as the drivers read them.
  void write(int64_t member, harness::Json& call) const;

  GradMode mode;
  bool tracks;
  bool backward;
  int64_t untracked = -1;
};

// The contract keys "layout", "dtypes" and "groups"; and "upstream", "callers" and "modes".
std::vector<harness::ContractKey> setting_keys();
std::vector<harness::ContractKey> call_keys();

// `own` and the setting's own field names.
harness::Names with_setting_fields(harness::Names own);
Setting read_setting(const harness::Fields& fields);
// Leaves out what has its default, and "world", which a case puts first.
void write_setting(const Setting& setting, harness::Json& data);

// "3 ranks, group [1, 2]", and then what follows the kind's own words.
std::string describe_ranks(const Setting& setting);
std::string describe_looks(const Setting& setting);

// The subgroup with a rank from outside it in place of its last member.
harness::Ints other_group(const Setting& setting);

// A job with the given calls for each member. Other ranks make none, or the first member's.
harness::Job make_job(const Setting& setting, const harness::Json& options,
                      std::vector<harness::Json> calls, bool all_ranks_call = false);

// The job of `c`, and before it any that its setting asks for.
template <typename Case, typename Terms>
std::vector<harness::Job> jobs_of(const Case& c, const Terms& terms) {
  std::vector<harness::Job> jobs;
  if (c.setting.after_another) {
    Case earlier = c;
    earlier.setting.group = other_group(c.setting);
    jobs.push_back(earlier.job(terms));
  }
  jobs.push_back(c.job(terms));
  return jobs;
}

// How many times the usual time-out a job gets whose ranks hold this many elements in all.
inline int64_t patience_for(int64_t elements) { return 1 + elements / 2'000'000; }

// For a subgroup whose members wait in vain.
harness::Names hint_at_callers(const Setting& setting, const harness::Trial& trial);

// The study of a subject whose source tests for a dict: this plain job, and if that raises, the
// same with each tensor in a dict.
harness::Jobs probes_for_dicts(const harness::Trial& study, harness::Job plain);
// Throws UsageError if it has worked only on dicts.
void refuse_dict_subject(const harness::Trial& study);

// Tensors that a case spells out, one for each member; none if the field is absent.
Arrays read_arrays(const harness::Fields& fields, const char* name, int64_t count, Dtype dtype);
void write_arrays(const Arrays& tensors, const char* name, harness::Json& data);

}  // namespace rankcheck::properties
