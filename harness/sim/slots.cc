#include <fcntl.h>
#include <rankcheck/harness/data/descriptor.h>
#include <rankcheck/harness/data/error.h>
#include <rankcheck/harness/sim/slots.h>
#include <sys/mman.h>

namespace rankcheck::harness {

Slots::~Slots() {
  for (const auto& [path, whole] : mapped_) ::munmap(whole.data(), whole.size());
}

std::span<uint8_t> Slots::part(const std::string& path, size_t start, size_t length) {
  if (!mapped_.contains(path)) {
    const Descriptor file(::open(path.c_str(), O_RDWR | O_CLOEXEC));
    const auto size = static_cast<size_t>(::lseek(file.get(), 0, SEEK_END));
    void* address = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
    if (address == MAP_FAILED) throw HarnessError("a rank's shared memory could not be mapped");
    mapped_[path] = {static_cast<uint8_t*>(address), size};
  }
  const std::span<uint8_t> whole = mapped_[path];
  if (start > whole.size() || length > whole.size() - start)
    throw HarnessError("a rank named more shared memory than it has");
  return whole.subspan(start, length);
}

}  // namespace rankcheck::harness
