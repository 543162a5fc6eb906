// Internal. Messages between rank 0 and the other launched ranks. No call blocks for ever.
#pragma once

#include <rankcheck/harness/launched/launcher.h>
#include <rankcheck/harness/process/keeper.h>

#include <deque>
#include <map>

namespace rankcheck::harness {

struct Letter {
  int from;
  Json message;
};

class Mail {
 public:
  // A rank is lost if it is silent for `patience` seconds, or for `first_patience` at the start.
  // Its last letter is then {"type": "lost", "message": WHY}.
  Mail(const Launcher& launcher, double patience, double first_patience);

  // Does nothing if `to` is lost.
  void send(int to, const Json& message);
  // Returns once all that was sent would outlast this process, or after a few seconds.
  void sync();

  // None at the deadline. It does not heed interrupt(), so that there can be last words.
  std::optional<Letter> receive(Clock::time_point deadline);
  bool has_letter();

  bool is_lost(int rank) const { return !lines_.contains(rank); }
  // For keys in the store. Known once any letter has come, and after sync().
  const std::string& prefix() const { return prefix_; }

 private:
  struct Line {
    MessageReader reader;
    std::optional<double> heard;  // on the clock `listened_`
  };

  Mail(const Launcher& launcher, double patience, double first_patience,
       std::pair<Descriptor, Descriptor> sockets);
  void listen(Clock::time_point deadline);
  void take(const Json& message);
  void drop_the_silent();
  void break_off(const std::string& cause);

  std::string store_;  // in words
  double patience_;
  double first_patience_;
  Channel channel_;
  Keeper courier_;
  std::map<int, Line> lines_;
  std::deque<Letter> letters_;
  std::string prefix_;
  bool broken_ = false;
  bool synced_ = false;
  // Silence counts only while we listen: we may have been busy, or suspended.
  double listened_ = 0;
  Clock::time_point last_look_ = Clock::now();
};

}  // namespace rankcheck::harness
