// Internal. Messages between rank 0 and the other launched ranks, through the launcher's store. No
// call blocks for ever.
//
// The store's client is torch's. It runs in a process of its own, rankcheck._worker.host.relay,
// because it may block for ever on a host that is gone, prints stack traces, and needs threads,
// which a process that forks must not have.
#pragma once

#include <rankcheck/harness/process/keeper.h>
#include <rankcheck/harness/ranks/launched/launcher.h>

#include <deque>
#include <map>

namespace rankcheck::harness {

struct Received {
  int from;
  Json message;
};

class Relay {
 public:
  // A rank is lost if it is silent for `patience` seconds, or for `first_patience` at the start.
  // Its last message is then {"type": "lost", "message": WHY}.
  // `command` starts the store's client.
  Relay(const Launcher& launcher, const Names& command, double patience, double first_patience);

  // Does nothing if `to` is lost.
  void send(int to, const Json& message);
  // Returns once all that was sent would outlast this process, or after a few seconds.
  void sync();

  // None at the deadline. It does not heed interrupt(), so that there can be last words.
  std::optional<Received> receive(Clock::time_point deadline);
  bool has_message();

  bool is_lost(int rank) const { return !streams_.contains(rank); }
  // For keys in the store. Known once any message has come, and after sync().
  const std::string& prefix() const { return prefix_; }

 private:
  struct Stream {
    MessageReader reader;
    std::optional<double> heard;  // on the clock `listened_`
  };

  Relay(const Launcher& launcher, const Names& command, double patience, double first_patience,
        std::pair<Descriptor, Descriptor> sockets);
  void listen(Clock::time_point deadline);
  void take(const Json& message);
  void drop_the_silent();
  void break_off(const std::string& cause);

  std::string store_;  // in words
  double patience_;
  double first_patience_;
  Channel channel_;
  Keeper keeper_;
  std::map<int, Stream> streams_;
  std::deque<Received> received_;
  std::string prefix_;
  bool broken_ = false;
  bool synced_ = false;
  // Silence counts only while we listen: we may have been busy, or suspended.
  double listened_ = 0;
  Clock::time_point last_look_ = Clock::now();
};

}  // namespace rankcheck::harness
