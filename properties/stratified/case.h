// Internal. A case of the stratified sampler, and the jobs that it becomes.
#pragma once

#include <rankcheck/properties/shared/samplers/plan.h>

namespace rankcheck::properties::stratified {

using harness::Ints;
using harness::Json;
using harness::Names;
using harness::Outcome;
using harness::Scope;

enum class Strategy { kOversample, kUndersample };
const Names& strategy_names();

// What a Python subject gets the labels in.
enum class Container { kList, kArray, kTensor };
const Names& container_names();

struct Terms {
  explicit Terms(const harness::Contract& contract);

  std::optional<Strategy> strategy;  // none: it promises neither
  bool is_even;
  bool is_ordered;
  std::optional<int64_t> groups_per_batch;  // none: all
  sampler::LoopTerms loop;
};

struct Case {
  // The labels: groups are numbered by first appearance.
  std::vector<int32_t> group_of;
  std::vector<Json> names;  // each group's label, an integer or a string
  Ints sizes;

  int64_t batch_size = 1;
  Strategy strategy = Strategy::kOversample;
  Container container = Container::kList;
  sampler::Plan plan;

  static Case read(const Json& data);
  Json write() const;
  std::string describe() const;
  std::vector<harness::Job> jobs(const Scope& scope) const;

  int64_t size() const { return std::ssize(group_of); }
  int64_t groups() const { return std::ssize(names); }
  bool has_strings() const { return std::ranges::any_of(names, &Json::is_string); }
  std::string name(int64_t group) const;

  // How many groups a batch must hold.
  int64_t due_groups(const Terms& terms) const {
    return std::min(groups(), terms.groups_per_batch.value_or(INT64_MAX));
  }
  // Why no sampler could put those in every batch; empty if one could.
  std::string obstacle(const Terms& terms) const;
  // How many indices a rank draws in an oversampled epoch, at most.
  int64_t share() const { return std::ranges::max(sizes) / plan.world * groups() + batch_size; }
};

}  // namespace rankcheck::properties::stratified
