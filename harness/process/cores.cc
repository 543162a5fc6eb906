#include <rankcheck/harness/process/cores.h>

namespace rankcheck::harness {

cpu_set_t own_cores() {
  cpu_set_t cores{};
  ::sched_getaffinity(0, sizeof cores, &cores);
  return cores;
}

cpu_set_t share_of(const cpu_set_t& cores, size_t index, size_t count) {
  const size_t all = CPU_COUNT(&cores);
  if (all < count) return cores;
  cpu_set_t share{};
  for (size_t core = 0, seen = 0; seen < all; ++core) {
    if (CPU_ISSET(core, &cores) && seen++ * count / all == index) CPU_SET(core, &share);
  }
  return share;
}

void keep_to(const cpu_set_t& cores, pid_t pid) { ::sched_setaffinity(pid, sizeof cores, &cores); }

}  // namespace rankcheck::harness
