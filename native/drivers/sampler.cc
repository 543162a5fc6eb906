#include <rankcheck/native/drivers/drivers.h>
#include <rankcheck/properties/shared/samplers/driver.h>

namespace rankcheck::native {

NativeSubject sampler_subject(SamplerSubject subject) {
  if (!subject.run) throw harness::UsageError("the sampler has no function to run");
  const harness::Names takes(subject.takes.begin(), subject.takes.end());
  const auto drive = [takes, run = std::move(subject.run)](const Json& task, const Rank& rank) {
    const auto run_pass = [&](const properties::PassRequest& r) {
      SamplerEpoch epoch =
          run({rank.group({}), r.world, r.rank, r.size, r.labels, r.batch_size, r.shuffle, r.seed,
               r.epoch, r.drop_last, r.strategy, r.state, r.stop_after});
      return properties::PassReply{std::move(epoch.indices), std::move(epoch.batches), epoch.length,
                                   std::move(epoch.state)};
    };
    return properties::drive_sampler(takes, run_pass, task);
  };
  return {properties::describe_sampler(takes), drive};
}

}  // namespace rankcheck::native
