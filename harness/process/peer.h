// Internal. Listening to other processes, with a deadline.
#pragma once

#include <rankcheck/harness/process/channel.h>

#include <chrono>
#include <csignal>
#include <functional>

namespace rankcheck::harness {

using Clock = std::chrono::steady_clock;

inline Clock::time_point after(double seconds) {
  return Clock::now() +
         std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
}

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// A rank writes its stack when it gets this. Training scripts use SIGUSR1 themselves.
inline int stack_signal() { return SIGRTMIN + 7; }

// Thrown by any wait once interrupt() has been called, and by a run that outlasts its check's time.
struct Interrupted {
  bool is_out_of_time = false;
  Names whereabouts;        // of each process, for the user
  double since_a_step = 0;  // seconds
};

// Safe in a signal handler.
void interrupt();
bool is_interrupted();
// For the few waits that an account of the interrupt needs.
void despite_interrupt(const std::function<void()>& body);

// The harness's view of another process: its messages, and the last of what it printed.
class Peer {
 public:
  // The ends that the other process gets.
  struct Ends {
    Descriptor channel;
    Descriptor output;
    Descriptor answers;  // if the channel is a pipe, the one that leads back
  };
  static std::pair<Peer, Ends> make();
  static std::pair<Peer, Ends> make_piped();
  // One that has connected to us.
  explicit Peer(Descriptor socket) : channel_(std::move(socket)) {}

  Channel& channel() { return channel_; }
  // From now on a wait only reads what it prints.
  void stop_hearing() { is_heard_ = false; }
  // Reads what has been printed so far, and returns the last few kilobytes.
  const std::string& output();
  void forget_output() { tail_.clear(); }

  struct Event {
    size_t index;                 // of the peer
    std::optional<Json> message;  // none: it closed its channel
  };
  // The next event from any of `peers`, skipping null ones; none at the deadline.
  static std::optional<Event> wait(const std::vector<Peer*>& peers, Clock::time_point deadline);

 private:
  Peer(Channel channel, Descriptor output)
      : channel_(std::move(channel)), output_(std::move(output)) {}
  bool read_output();

  Channel channel_;
  bool closed_ = false;
  bool is_heard_ = true;
  Descriptor output_;
  std::string tail_;
};

}  // namespace rankcheck::harness
