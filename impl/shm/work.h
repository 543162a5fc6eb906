// Internal. A queued collective, as c10d's callers see it.
#pragma once

#include <rankcheck/impl/shm/operations.h>
#include <rankcheck/impl/shm/queue.h>

#include <torch/csrc/distributed/c10d/Work.hpp>

namespace rankcheck::impl::shm {

using Future = c10::intrusive_ptr<c10::ivalue::Future>;

inline Future make_future() {
  return c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors());
}

// The work of a sync call.
class DoneWork final : public c10d::Work {
 public:
  DoneWork(int rank, c10d::OpType type, Tensors results)
      : Work(rank, type), results_(std::move(results)) {
    completed_ = true;
  }

  bool wait(Timeout) override { return true; }
  Tensors result() override { return results_; }
  Future getFuture() override {
    Future future = make_future();
    future->markCompleted(results_);
    return future;
  }

 private:
  Tensors results_;
};

struct Collective final : Job {
  Collective(std::function<void(Transport*)> body, Tensors results)
      : body(std::move(body)), results(std::move(results)) {}

  void run(Transport* transport) noexcept override {
    try {
      body(transport);
    } catch (...) {
      error = std::current_exception();
    }
  }
  void announce() noexcept override {
    if (error) {
      future->setError(error);
    } else {
      future->markCompleted(results);
    }
  }

  const std::function<void(Transport*)> body;
  const Tensors results;
  const Future future = make_future();
  std::exception_ptr error;
};

// The work of an async call.
class QueuedWork final : public c10d::Work {
 public:
  QueuedWork(int rank, c10d::OpType type, std::shared_ptr<Queue> queue,
             std::shared_ptr<Collective> job)
      : Work(rank, type), queue_(std::move(queue)), job_(std::move(job)) {}

  bool wait(Timeout timeout) override {
    std::optional<Timeout> limit;
    if (timeout != kNoTimeout) limit = timeout;
    // The future's own callbacks may wait, before the queue counts the job as done.
    if (job_->future->completed()) limit = Timeout::zero();
    if (!queue_->wait(*job_, limit) && !job_->future->completed()) {
      throw std::runtime_error("shm: timed out waiting for a collective, which is still running");
    }
    if (job_->error) std::rethrow_exception(job_->error);
    return true;
  }
  bool isCompleted() override {
    if (job_->future->completed()) return true;
    queue_->hurry();
    return false;
  }
  bool isSuccess() const override { return !exception(); }
  std::exception_ptr exception() const override { return job_->future->exception_ptr(); }
  Tensors result() override { return job_->results; }
  void abort() override { queue_->abort(); }
  Future getFuture() override {
    if (!job_->future->completed()) queue_->hurry();
    return job_->future;
  }

 private:
  const std::shared_ptr<Queue> queue_;
  const std::shared_ptr<Collective> job_;
};

}  // namespace rankcheck::impl::shm
