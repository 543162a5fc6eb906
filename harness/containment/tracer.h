// Internal. The thread that traces one host and all that descends from it.
#pragma once

#include <rankcheck/harness/containment/containment.h>
#include <rankcheck/harness/containment/tracee.h>

#include <thread>

namespace rankcheck::harness {

class Tracer {
 public:
  // It waits for a process to take up its invitation.
  explicit Tracer(Containment& containment);
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;
  // Kills what it traces.
  ~Tracer();

  // For enter_containment().
  Json invitation() const;
  // Of the host itself.
  const Enclosure& enclosure() const { return *enclosure_; }
  // Of the tracing thread, once it traces.
  pid_t id() const { return id_; }
  // The host's next fork is a rank, which sees this.
  void seat_next_fork(Seat seat);

 private:
  struct Thread {
    Tracee tracee;
    std::shared_ptr<Seat> seat;
  };

  bool seize_host();
  void serve();
  void hear(const Stops::Stop& stop);
  void add_child(const Thread& parent, bool is_thread);
  void forget(pid_t thread, int status = 0);

  Containment& containment_;
  std::shared_ptr<Enclosure> enclosure_ = std::make_shared<Enclosure>();
  // The host opens these through /proc, since it may be a fork of one that was started long ago.
  std::array<Descriptor, 2> asking_;
  std::array<Descriptor, 2> answering_;
  std::mutex seating_;
  Seat next_seat_;
  std::atomic<pid_t> id_ = 0;

  // These are the thread's alone.
  pid_t host_ = 0;
  Stops stops_;
  std::map<pid_t, Thread> threads_;
  std::map<pid_t, int> unclaimed_;  // what was heard of a child before its parent told of it
  std::thread thread_;
};

}  // namespace rankcheck::harness
