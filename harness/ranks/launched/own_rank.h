// Internal. One launched process's part in a check: it loads the subject of its own command line,
// and holds its own rank of each group. Orders are data, and name no code to run.
#pragma once

#include <rankcheck/harness/ranks/launched/launcher.h>
#include <rankcheck/harness/ranks/local_ranks.h>

namespace rankcheck::harness {

class OwnRank {
 public:
  // `identity` is what all ranks must have been asked to check.
  OwnRank(const Launcher& launcher, LocalRanks& local, std::string identity,
          std::function<bool()> is_called_off)
      : launcher_(launcher),
        local_(local),
        identity_(std::move(identity)),
        is_called_off_(std::move(is_called_off)) {}

  // Carries out a "load", "start" or "run". The reply is a "reply" or an "error".
  Json obey(const Json& order);
  void drop(int64_t pool) { pools_.erase(pool); }

 private:
  Json load(const Json& order);
  Json start(const Json& order);
  Json run(const Json& order);

  const Launcher& launcher_;
  LocalRanks& local_;
  std::string identity_;
  std::function<bool()> is_called_off_;
  std::map<int64_t, std::unique_ptr<Pool>> pools_;
};

// `is_usage`: it is the user's to mend, and becomes a UsageError on rank 0.
Json error_reply(const std::string& message, bool is_usage);

// What a rank did, from its reply to "run".
RankRecord read_record(Json reply);

}  // namespace rankcheck::harness
