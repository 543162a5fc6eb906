#include <rankcheck/harness/process/lane.h>

namespace rankcheck::harness {

Lane::Lane() : policy_(::sched_getscheduler(0)) { ::sched_getaffinity(0, sizeof cores_, &cores_); }

Lane Lane::share(size_t index, size_t count) const {
  Lane share = *this;
  if (policy_ == SCHED_OTHER) share.policy_ = SCHED_BATCH;
  const size_t all = CPU_COUNT(&cores_);
  for (size_t core = 0, seen = 0; seen < all && count <= all; ++core) {
    if (CPU_ISSET(core, &cores_) && seen++ * count / all != index) CPU_CLR(core, &share.cores_);
  }
  return share;
}

void Lane::admit(pid_t pid) const {
  const sched_param plain{};
  ::sched_setaffinity(pid, sizeof cores_, &cores_);
  ::sched_setscheduler(pid, policy_, &plain);
}

}  // namespace rankcheck::harness
