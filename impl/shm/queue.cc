#include <rankcheck/impl/shm/queue.h>

#include <pthread.h>

#include <utility>

namespace rankcheck::impl::shm {
namespace {

// While jobs keep coming, the background thread looks for them this often. Waking it for each
// would cost more than a small collective does.
constexpr std::chrono::milliseconds kDoze(1);

thread_local int announcing = 0;

}  // namespace

Queue::Turn::Turn(Queue& queue) : queue_(queue) {
  Lock lock(queue.mutex_);
  queue.release_finished(lock);
  while (queue.busy_ || !queue.pending_.empty()) queue.help_or_wait(lock);
  queue.busy_ = true;
}

Queue::Turn::~Turn() {
  const Lock lock(queue_.mutex_);
  queue_.end_turn();
}

void Queue::push(const std::shared_ptr<Job>& job) {
  Lock lock(mutex_);
  release_finished(lock);
  if (!background_.joinable() && !stopping_) {
    background_ = std::thread([self = shared_from_this()] { self->serve(); });
  }
  pending_.push_back(job);
  pushed_ = true;
  if (!dozing_) work_.notify_one();
  // A callback may go on to block on the job's future, with no other thread to run the job.
  if (announcing > 0 || stopping_) {
    while (!job->done_) help_or_wait(lock);
  }
}

bool Queue::wait(const Job& job, std::optional<Timeout> timeout) {
  Lock lock(mutex_);
  if (!timeout) {
    while (!job.done_) help_or_wait(lock);
  } else if (!job.done_) {
    hurry();
    if (!progress_.wait_for(lock, *timeout, [&] { return job.done_; })) return false;
  }
  release_finished(lock);
  return true;
}

void Queue::abort() {
  const Lock lock(mutex_);
  if (transport_) transport_->abort();
}

void Queue::close() {
  {
    const Turn turn(*this);
    const Lock lock(mutex_);
    transport_.reset();
  }
  Lock lock(mutex_);
  stop(lock, /*join=*/!serving_ && pending_.empty());
}

void Queue::abandon() {
  Lock lock(mutex_);
  const bool idle = !busy_ && !serving_ && pending_.empty();
  if (idle) transport_.reset();
  stop(lock, /*join=*/idle);
}

void Queue::stop(Lock& lock, bool join) {
  stopping_ = true;
  work_.notify_one();
  std::thread background = std::move(background_);
  release_finished(lock);
  lock.unlock();
  if (!background.joinable()) return;
  if (join) {
    background.join();
  } else {
    background.detach();
  }
}

void Queue::serve() {
  pthread_setname_np(pthread_self(), "shm-queue");
  Lock lock(mutex_);
  while (!stopping_ || !pending_.empty()) {
    if (!busy_ && !pending_.empty()) {
      serving_ = true;
      std::shared_ptr<Job> job = run_first(lock);
      finished_.push_back(std::move(job));
      serving_ = false;
    } else if (std::exchange(pushed_, false)) {
      dozing_ = true;
      work_.wait_for(lock, kDoze);
      dozing_ = false;
    } else {
      work_.wait(lock);
    }
  }
  if (!busy_) transport_.reset();
}

std::shared_ptr<Job> Queue::run_first(Lock& lock) {
  std::shared_ptr<Job> job = std::move(pending_.front());
  pending_.pop_front();
  busy_ = true;
  lock.unlock();
  job->run(transport_.get());
  lock.lock();
  end_turn();
  lock.unlock();
  ++announcing;
  job->announce();
  --announcing;
  lock.lock();
  job->done_ = true;
  progress_.notify_all();
  return job;
}

void Queue::help_or_wait(Lock& lock) {
  if (busy_ || pending_.empty()) {
    progress_.wait(lock);
    return;
  }
  std::shared_ptr<Job> job = run_first(lock);
  lock.unlock();
  job.reset();
  lock.lock();
}

void Queue::end_turn() {
  busy_ = false;
  progress_.notify_all();
  if (stopping_ || (!pending_.empty() && !dozing_)) work_.notify_one();
}

void Queue::release_finished(Lock& lock) {
  if (finished_.empty()) return;
  std::vector<std::shared_ptr<Job>> jobs = std::exchange(finished_, {});
  lock.unlock();
  jobs.clear();
  lock.lock();
}

}  // namespace rankcheck::impl::shm
