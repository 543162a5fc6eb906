// Internal. The parts that kind.cc joins into a kind: what varies in its cases, and what a subject
// is held to.
#pragma once

#include <rankcheck/properties/loader/case.h>
#include <rankcheck/properties/loader/facts.h>

namespace rankcheck::properties::loader {

// Unless they are pinned, no more workers than this are started at once.
constexpr int64_t kMaxReaders = 9;

harness::Space space(const Scope& scope);
std::vector<Json> deciding_cases(const Scope& scope);
// Set-ups that need several things at once, which the few cases with workers might never have.
std::vector<Json> first_cases(const Scope& scope, Draw& draw);

void add_shards(harness::SpaceOf<Case>& space, const Scope& scope);

// Fits the shards to the case's size and readers again, within the contract.
void fit_shards(Case& c, const Scope& scope);

// Cases with one shard fewer, or one that is shorter.
std::vector<Case> with_smaller_shards(const Case& c);

std::vector<harness::PropertyInfo> list_properties();
std::vector<Outcome> judge(const Facts& facts);

// In resumes.cc and noise.cc.
Outcome resumes(const Facts& facts);
Outcome fresh_randomness(const Facts& facts);

// What each rank gets in the case's own epoch, and what is padded or lost.
Names account_for_epoch(const Facts& facts);

}  // namespace rankcheck::properties::loader
