// Internal. Runs one rank's collectives in the order of their calls, sync and async alike.
#pragma once

#include <rankcheck/impl/shm/call.h>

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

namespace rankcheck::impl::shm {

class Job {
 public:
  virtual ~Job() = default;
  // `transport` is null once the queue is closed.
  virtual void run(Transport* transport) noexcept = 0;
  // Follows run() on the same thread, and may use the queue.
  virtual void announce() noexcept = 0;

 private:
  friend class Queue;
  bool done_ = false;
};

// A job runs on the first thread that needs it: one that waits for it or for a later one, or else
// a background thread. So an async call that is waited for at once costs no hand-over.
class Queue : public std::enable_shared_from_this<Queue> {
 public:
  explicit Queue(std::unique_ptr<Transport> transport) : transport_(std::move(transport)) {}

  // The sole use of the transport, from when all earlier jobs have run.
  class Turn {
   public:
    explicit Turn(Queue& queue);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();
    Transport* transport() const { return queue_.transport_.get(); }

   private:
    Queue& queue_;
  };

  // The job starts within about a millisecond, or at once after hurry().
  void push(const std::shared_ptr<Job>& job);
  void hurry() { work_.notify_one(); }
  // False if `timeout` passed first.
  bool wait(const Job& job, std::optional<Timeout> timeout = std::nullopt);

  void abort();
  // Finishes all jobs, then releases the transport.
  void close();
  // Never blocks: any jobs that are left finish in the background. Call it before letting go.
  void abandon();

 private:
  using Lock = std::unique_lock<std::mutex>;

  void serve();
  std::shared_ptr<Job> run_first(Lock& lock);
  void help_or_wait(Lock& lock);
  void end_turn();
  void release_finished(Lock& lock);
  void stop(Lock& lock, bool join);

  std::mutex mutex_;
  std::condition_variable work_;      // For the background thread.
  std::condition_variable progress_;  // For callers.
  std::unique_ptr<Transport> transport_;
  std::deque<std::shared_ptr<Job>> pending_;
  // The background thread leaves jobs here for a caller to destroy. Releasing a tensor can need
  // Python's lock, which a background thread must not ask for while the interpreter exits.
  std::vector<std::shared_ptr<Job>> finished_;
  std::thread background_;
  bool busy_ = false;     // Some thread has the transport.
  bool serving_ = false;  // The background thread is in a job.
  bool pushed_ = false;   // Since the background thread last dozed.
  bool dozing_ = false;   // It will wake by itself.
  bool stopping_ = false;
};

}  // namespace rankcheck::impl::shm
