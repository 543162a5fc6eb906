// A job says all that its run needs, so jobs that differ in any of it can share their hosts.
#include <gmock/gmock.h>
#include <rankcheck/harness/data/file.h>
#include <rankcheck/harness/process/helper.h>
#include <rankcheck/harness/ranks/scripts/script_ranks.h>
#include <rankcheck/properties/registry.h>
#include <rankcheck/properties/script/parts.h>

namespace rankcheck::properties::script {
namespace {

using namespace harness;

constexpr const char* kCounting = R"(import os, sys, torch
with open(sys.argv[1], "a") as log:
    log.write(os.environ.get("WORD", "-"))
print(open(sys.argv[1]).read(), end="", flush=True)
optimizer = torch.optim.SGD([torch.ones(1, requires_grad=True)], lr=1)
for _ in range(5):
    optimizer.step()
)";

TEST(LaunchTest, EachJobHasItsOwnArgumentsVariablesStepsInterventionsAndDisk) {
  const Keeper folder;
  const std::string script = folder.scratch() / "count.py";
  const std::string log = folder.scratch() / "log";
  write_file(script, kCounting);
  const Names worker = {RANKCHECK_TEST_PYTHON, "python/rankcheck/_worker/start.py", "host"};
  ScriptRanks ranks({.name = script,
                     .become_host = [&] { become(worker); },
                     .load = {{"driver", "script"}, {"path", ""}, {"device", ""}, {"backend", ""}},
                     .is_python = true,
                     .access = Access()},
                    {.worker = std::filesystem::absolute("python/rankcheck/_worker")}, 30);
  Scope scope{.contract = Contract(script_kind().contract_keys, {}), .argv = {log}};
  scope.terms = script_kind().terms(scope);
  const auto run = [&](const std::function<void(Launch&)>& change) {
    Job job = job_of({.world = 1}, scope);
    if (job.launch) change(*job.launch);
    return ranks.run(job, Mode::kSim, {});
  };
  const auto trail = [](const harness::Run& of) { return of.ranks[0].trail.value_or(Trail()); };

  const harness::Run first = run([](Launch& launch) {
    launch.environments[0]["WORD"] = "a";
    launch.max_steps = 2;
    launch.keeps_disks = true;
  });
  EXPECT_EQ(trail(first).output, "a");
  EXPECT_EQ(trail(first).steps, 2);

  // Neither restart sees what the other has written.
  for (int restart = 0; restart < 2; ++restart)
    EXPECT_EQ(trail(run([&](Launch& launch) { launch.disks = first.disks; })).output, "a-");
  const harness::Run elsewhere = run([&](Launch& launch) {
    launch.disks = first.disks;
    launch.arguments = {log + "2"};
  });
  EXPECT_EQ(trail(elsewhere).output, "-");

  const harness::Run held = run([&](Launch& launch) {
    for (const char* line : {":3", ":4"})
      launch.interventions.push_back({"hold", 0, Point{0, Use::kRead, script + line}.write()});
  });
  EXPECT_THAT(held.fired, testing::ElementsAre(1));
  EXPECT_EQ(trail(held).output, "-");
  EXPECT_EQ(trail(held).steps, 5);
  EXPECT_FALSE(std::filesystem::exists(log));
}

}  // namespace
}  // namespace rankcheck::properties::script
