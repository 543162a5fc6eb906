// Internal. What a sharded sampler is held to, and so a loader too.
#pragma once

#include <rankcheck/properties/shared/samplers/epochs.h>
#include <rankcheck/properties/shared/samplers/sharded_case.h>

namespace rankcheck::properties::sampler {

struct Facts {
  Facts(const harness::Trial& trial, const Case& c, const Terms& terms);

  const std::string& remainder_name() const {
    return scope.contract.term("remainder").values[remainder];
  }
  // How many whole batches every rank yields.
  int64_t steps() const;

  const Scope& scope;
  const Terms& terms;
  const Case& c;
  Epochs epochs;
  Terms::Remainder remainder;
  int64_t batch_size;
  // A loader has its own rules for the rest.
  int64_t may_repeat = 0;
  int64_t may_lose = 0;
  // More lines on the samples that an epoch has lost.
  std::function<std::string(const Epoch&, const Ints&)> explain_loss;
};

struct Census {
  Census(const Epoch& epoch, int64_t size);

  Ints lost;
  Ints repeated;
  int64_t repeats = 0;
};

std::span<const harness::Property<Facts>> sharded_properties();

// How many samples the case's own epoch pads or loses.
Names count_remainder(const Facts& facts, const std::string& described);

}  // namespace rankcheck::properties::sampler
