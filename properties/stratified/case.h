// Internal. A case of the stratified sampler, and how cases are made and shrunk.
#pragma once

#include <rankcheck/properties/shared/samplers/plan.h>

namespace rankcheck::properties::stratified {

using harness::Ints;
using harness::Json;
using harness::Names;
using harness::Outcome;
using harness::Scope;

struct Case {
  // The labels: groups are numbered by first appearance.
  std::vector<int32_t> group_of;
  std::vector<Json> names;  // each group's label, an integer or a string
  Ints sizes;

  int64_t batch_size = 1;
  std::string strategy;
  std::string container;  // what a Python subject gets the labels in: list, array or tensor
  sampler::Plan plan;

  static Case read(const Json& data);
  Json write() const;
  std::string describe() const;

  int64_t size() const { return std::ssize(group_of); }
  int64_t groups() const { return std::ssize(names); }
  bool has_strings() const { return std::ranges::any_of(names, &Json::is_string); }
  std::string name(int64_t group) const;

  // Why no sampler could put every group in every batch; empty if one could.
  std::string obstacle() const;
  // How many indices a rank draws in an oversampled epoch, at most.
  int64_t share() const { return std::ranges::max(sizes) / plan.world * groups() + batch_size; }
};

std::string outside(const Json& data, const Scope& scope);
std::vector<Json> small_cases(const Scope& scope);
Json random_case(harness::Draw& draw, const Scope& scope);
std::vector<Json> shrinks(const Json& data);
std::vector<Json> probes(const Scope& scope);

}  // namespace rankcheck::properties::stratified
