#include <rankcheck/impl/distributed_sampler.h>
#include <rankcheck/impl/stratified_sampler.h>
#include <rankcheck/native/drivers/drivers.h>
#include <rankcheck/native/subjects/subjects.h>
#include <rankcheck/reference/samplers.h>

namespace rankcheck::native {
namespace {

template <typename Sampler, typename Items>
SamplerEpoch run_optimized(Sampler sampler, const SamplerSetup& setup,
                           Items SamplerEpoch::* items) {
  sampler.set_epoch(setup.epoch);
  if (setup.state) sampler.load_state(Json::parse(*setup.state).get<impl::SamplerState>());
  SamplerEpoch epoch{.length = sampler.pass_size()};
  for (const auto& item : sampler | std::views::take(setup.stop_after.value_or(INT64_MAX))) {
    (epoch.*items).push_back(item);
  }
  if (setup.stop_after) epoch.state = Json(sampler.state()).dump();
  return epoch;
}

NativeSubject make_sharded(const Request& request) {
  allow_arguments(request, {"order", "pad"});
  std::string order = builtin_option(request, "order", {"any", "python", "torch", "indexed"});
  if (order == "any") order = "python";
  const std::string remainder =
      builtin_option(request, "remainder", {"pad", "drop", "exact", "replacement"});
  const bool pad =
      builtin_option(request, "pad", {"true", "false"}) == "true" && remainder != "exact";
  const bool drop = remainder == "drop";

  SamplerSubject subject{.takes = {"shuffle", "seed", "epoch", "drop_last"}};
  if (request.subject == "reference") {
    subject.run = [=](const SamplerSetup& s) {
      return SamplerEpoch{reference::sharded_indices(
          {s.size, s.world, s.shuffle, s.seed, s.epoch, s.drop_last || drop, pad, order}, s.rank)};
    };
  } else {
    const auto chosen = order == "python"  ? impl::Order::kPython
                        : order == "torch" ? impl::Order::kTorch
                                           : impl::Order::kIndexed;
    subject.takes.insert("state");
    subject.run = [=](const SamplerSetup& s) {
      return run_optimized(impl::DistributedSampler(s.size, {s.world, s.rank, s.shuffle, s.seed,
                                                             s.drop_last || drop, pad, chosen}),
                           s, &SamplerEpoch::indices);
    };
  }
  return sampler_subject(std::move(subject));
}

NativeSubject make_stratified(const Request& request) {
  allow_arguments(request, {"epoch_length"});
  const bool ignite = builtin_option(request, "epoch_length", {"exact", "ignite"}) == "ignite";
  SamplerSubject subject{.takes = {"seed", "epoch", "batch_size", "strategy"}};
  if (request.subject == "reference") {
    subject.run = [=](const SamplerSetup& s) {
      return SamplerEpoch{
          .batches = reference::stratified_batches(
              {s.labels, s.batch_size, s.strategy, s.world, s.seed, s.epoch, ignite}, s.rank)};
    };
  } else {
    subject.takes.insert("state");
    subject.run = [=](const SamplerSetup& s) {
      const auto strategy =
          s.strategy == "oversample" ? impl::Strategy::kOversample : impl::Strategy::kUndersample;
      return run_optimized(
          impl::StratifiedBatchSampler(impl::Groups(s.labels), s.batch_size,
                                       {strategy, s.world, s.rank, s.seed, ignite}),
          s, &SamplerEpoch::batches);
    };
  }
  return sampler_subject(std::move(subject));
}

}  // namespace

Builtins sampler_builtins() {
  return {"sampler",
          make_sharded,
          {{.contract = {{"order", "python"}, {"remainder", "pad"}}},
           {.contract = {{"order", "torch"}, {"remainder", "exact"}}},
           {.contract = {{"remainder", "pad"}}, .arguments = {{"order", "indexed"}}},
           // Only a Python subject lives through the steps of a training loop.
           {.subject = "rankcheck:DistributedSampler",
            .contract = {{"order", "python"}, {"remainder", "pad"}},
            .cases = 400}}};
}

Builtins stratified_builtins() {
  return {"stratified",
          make_stratified,
          {{.contract = {{"order", "ignite"}}},
           {.subject = "rankcheck:StratifiedBatchSampler",
            .contract = {{"order", "ignite"}},
            .cases = 400}}};
}

}  // namespace rankcheck::native
