// Internal. How ranks learn that one of them is gone.
#pragma once

#include <pthread.h>

#include <future>
#include <thread>

namespace rankcheck::impl::shm {

// A sleeping thread holds a robust mutex in shared memory, which the kernel releases however the
// process ends. Unlike a socket it is not kept open by forked children such as data loaders, and
// unlike a process id it is never reused and means the same in every container.
class Presence {
 public:
  // Initialises `mutex`, and returns once it is held.
  explicit Presence(pthread_mutex_t& mutex);
  ~Presence();

  // Whether the Presence made on `mutex` has ended, or its process has.
  static bool is_gone(pthread_mutex_t& mutex);

 private:
  std::promise<void> leave_;
  std::thread holder_;
};

}  // namespace rankcheck::impl::shm
