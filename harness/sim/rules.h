// Internal. What Gloo and NCCL allow, as tables, and the pure functions that apply them.
#pragma once

#include <rankcheck/harness/model/observation.h>
#include <rankcheck/harness/sim/call.h>

namespace rankcheck::harness {

struct Rule {
  std::string_view id;
  std::string_view text;
  std::string_view source;
  // For a rule that one call can break by itself. The others are applied where calls meet
  // (matcher.h) and where they queue (streams.h).
  bool (*is_broken_by)(const Call&) = nullptr;
  // The sources imply it and don't state it, or a breach need not do harm.
  bool only_warns = false;
};

const std::vector<Rule>& gloo_rules();
const std::vector<Rule>& nccl_rules();
const std::vector<Rule>& nccl2_rules();

// The two engines share their ids, so a run names a rule by a key that also says whose it is.
std::string rule_key(const Call& call, std::string_view id);
const Rule& rule_named(std::string_view key);

// "NCCL's rule P2: A receive must name its source. Source: ...", on two lines.
std::string cite(const Rule& rule);

// The rule by which the call's backend raises, whatever the other ranks do; null if there is none.
const Rule* refusal(const Call& call);

// Why sim cannot say what the backend would do with a call that it takes; empty if it can.
std::string unmodelled(const Call& call);

// Why two ranks' calls cannot be parts of one collective, or a send and its receive.
std::optional<Mismatch> mismatch(const Call& a, const Call& b);

// The same for one call from each member, in order; or for a send and then its receive.
std::optional<Mismatch> mismatch(const std::vector<Call>& calls);

// Adds the rules that only warn, and that these calls break, to `cautions`.
void note_cautions(const std::vector<Call>& calls, Cautions& cautions);

// For the tables.
bool all_like(const std::vector<Buffer>& list, const Buffer& model, int64_t count);
bool has_bad_root(const Call& call);
bool has_bad_root_list(const Call& call);
bool has_bad_splits(const Call& call);
bool is_bitwise(const Call& call);
bool is_irregular(const Buffer& buffer);
bool is_off_its_gpu(const Call& call, const Buffer& buffer);

}  // namespace rankcheck::harness
