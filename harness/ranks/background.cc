#include <rankcheck/harness/ranks/background.h>

namespace rankcheck::harness {

Background::Background(std::vector<Queue> queues, RunOptions options)
    : queues_(std::move(queues)), options_(std::move(options)) {
  // With the longest first, the threads end at nearly the same time.
  std::ranges::stable_sort(queues_, std::greater(), [](const Queue& queue) {
    return queue.jobs.size() * queue.pool->size();
  });
  while (threads_.size() < lanes())
    threads_.push_back(std::async(std::launch::async, &Background::work, this, threads_.size()));
}

void Background::wait() {
  for (const std::future<void>& thread : threads_) thread.wait();
  for (std::future<void>& thread : std::exchange(threads_, {})) thread.get();
}

void Background::work(size_t lane) {
  const Lane whole;
  const Lane own = whole.share(lane, lanes());
  own.admit(0);
  bool is_narrow = true;
  for (size_t index = next_++; index < queues_.size() && !is_called_off_; index = next_++) {
    const auto& [pool, jobs, runs] = queues_[index];
    if (is_narrow) pool->move_to(own);
    pool->announce(jobs, options_);
    for (size_t at = 0; at < jobs.size() && !is_called_off_ && pool->usable(); ++at) {
      // The last queues may have the cores of the lanes that are done.
      if (is_narrow && lanes_done_ > 0) {
        is_narrow = false;
        whole.admit(0);
        pool->move_to(whole);
      }
      Run run = pool->run(*jobs[at], options_);
      if (!pool->needs().is_null()) break;
      if (run.any(Ending::kHung) || run.any(Ending::kCrashed)) is_called_off_ = true;
      *runs[at] = std::move(run);
    }
    if (is_narrow) pool->move_to(whole);
  }
  ++lanes_done_;
}

}  // namespace rankcheck::harness
