#include <rankcheck/impl/shm/presence.h>

#include <system_error>

namespace rankcheck::impl::shm {

Presence::Presence(pthread_mutex_t& mutex) {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  const int error = pthread_mutex_init(&mutex, &attributes);
  pthread_mutexattr_destroy(&attributes);
  if (error != 0) {
    throw std::system_error(error, std::generic_category(), "cannot make a robust mutex");
  }

  std::promise<void> held;
  const std::future<void> is_held = held.get_future();
  holder_ = std::thread([&mutex, held = std::move(held), leave = leave_.get_future()]() mutable {
    pthread_setname_np(pthread_self(), "shm-presence");
    pthread_mutex_lock(&mutex);
    held.set_value();
    leave.wait();
    pthread_mutex_unlock(&mutex);
  });
  is_held.wait();
}

Presence::~Presence() {
  leave_.set_value();
  holder_.join();
}

bool Presence::is_gone(pthread_mutex_t& mutex) {
  const int result = pthread_mutex_trylock(&mutex);
  if (result == EOWNERDEAD) pthread_mutex_consistent(&mutex);
  if (result == EOWNERDEAD || result == 0) pthread_mutex_unlock(&mutex);
  return result != EBUSY;
}

}  // namespace rankcheck::impl::shm
