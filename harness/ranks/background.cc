#include <rankcheck/harness/ranks/background.h>

namespace rankcheck::harness {

Background::Background(std::vector<Queue> queues, RunOptions options)
    : queues_(std::move(queues)), options_(std::move(options)) {
  // With the longest first, the threads end at nearly the same time.
  std::ranges::stable_sort(queues_, std::greater(), [](const Queue& queue) {
    return queue.jobs.size() * queue.pool->size();
  });
  while (std::ssize(threads_) < std::min<int64_t>(options_.at_once, std::ssize(queues_)))
    threads_.push_back(std::async(std::launch::async, &Background::work, this));
}

void Background::wait() {
  for (const std::future<void>& thread : threads_) thread.wait();
  for (std::future<void>& thread : std::exchange(threads_, {})) thread.get();
}

void Background::work() {
  for (size_t index = next_++; index < queues_.size() && !is_called_off_; index = next_++) {
    const auto& [pool, jobs, runs] = queues_[index];
    pool->announce(jobs, options_);
    for (size_t at = 0; at < jobs.size() && !is_called_off_ && pool->usable; ++at) {
      Run run = run_job(*pool, *jobs[at], options_);
      if (!pool->needs.is_null()) break;
      if (run.any(Ending::kHung) || run.any(Ending::kCrashed)) is_called_off_ = true;
      *runs[at] = std::move(run);
    }
  }
}

}  // namespace rankcheck::harness
