#include <rankcheck/impl/shm/segment.h>

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <string>
#include <system_error>

namespace rankcheck::impl::shm {
namespace {

[[noreturn]] void throw_shortage(size_t bytes, std::string_view step, int error) {
  throw std::system_error(error, std::generic_category(),
                          "too little shared memory: the group needs " +
                              std::to_string(bytes >> 10) + " KiB, but " + std::string(step));
}

}  // namespace

void throw_errno(std::string_view what) {
  const int error = errno;
  throw std::system_error(error, std::generic_category(), std::string(what));
}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

Descriptor allocate_shared(size_t bytes) {
  // Passing this limit would kill the process with SIGXFSZ.
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < bytes) {
    throw_shortage(bytes, "`ulimit -f` allows less", EFBIG);
  }
  Descriptor memory(memfd_create("rankcheck-shm", MFD_CLOEXEC));
  if (!memory || fchmod(memory.get(), S_IRUSR | S_IWUSR) != 0) {
    throw_errno("cannot create shared memory");
  }
  int error = EINTR;
  while (error == EINTR) error = posix_fallocate(memory.get(), 0, static_cast<off_t>(bytes));
  if (error != 0) throw_shortage(bytes, "cannot reserve it", error);
  return memory;
}

Segment::Segment(const Descriptor& memory, size_t bytes) : bytes_(bytes) {
  void* address =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, memory.get(), 0);
  if (address == MAP_FAILED) throw_shortage(bytes, "cannot map it", errno);
  madvise(address, bytes, MADV_DONTFORK);
  data_ = static_cast<std::byte*>(address);
}

Segment::~Segment() { munmap(data_, bytes_); }

unsigned fork_depth() {
  static unsigned depth = 0;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++depth; });
  return depth;
}

}  // namespace rankcheck::impl::shm
