#include <fmt/format.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <rankcheck/harness/containment/containment.h>
#include <rankcheck/harness/containment/deferred_copies.h>
#include <rankcheck/harness/containment/path_calls.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <climits>
#include <fstream>
#include <sstream>

namespace rankcheck::harness {
namespace {

// False if the thread's process has had to be given that filter. It then makes its call again.
bool has_filter(Trap::Filter filter, const std::string& file, Tracee& thread, Seat& seat) {
  const int64_t process = number_in_proc(fmt::format("/proc/{}/status", thread.id()), "Tgid");
  if (!seat->enclosure->deferred.filters.emplace(process, filter).second) return true;
  const std::vector<uint8_t> code = filter_program(filter);
  const sock_fprog program{static_cast<uint16_t>(code.size() / sizeof(sock_filter)),
                           // NOLINTNEXTLINE(performance-no-int-to-ptr)
                           reinterpret_cast<sock_filter*>(thread.lend({code.begin(), code.end()}))};
  const uint64_t lent = thread.lend({reinterpret_cast<const char*>(&program), sizeof program});
  if (thread.perform_first(
          {SYS_seccomp, {SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, lent}}) != 0)
    seat->containment->repeat_with_copy_of(file, *seat->enclosure);
  return false;
}

// Empty unless that argument is a descriptor of a file whose copy was deferred.
std::string deferred_file(const Tracee& thread, const Seat& seat, int arg) {
  const std::string file = target_of(thread.link_to(thread.descriptor(arg)));
  return seat->enclosure->deferred.files.contains(file) ? file : "";
}

template <int kArg>
void write_to_file(Tracee& thread, Seat& seat) {
  if (const std::string file = deferred_file(thread, seat, kArg); !file.empty())
    seat->containment->repeat_with_copy_of(file, *seat->enclosure);
}

void control_file(Tracee& thread, Seat& seat) {
  if (deferred_file(thread, seat, 0).empty()) return;
  const int command = thread.descriptor(1);
  // fdopen asks, and would refuse a mode that the descriptor lacks.
  if (command == F_GETFL) return thread.answer(thread.perform() | O_RDWR);
  const bool locks = command == F_SETLK || command == F_SETLKW || command == F_OFD_SETLK ||
                     command == F_OFD_SETLKW;
  if (locks && thread.read_as<struct flock>(thread.call.args[2]).l_type == F_WRLCK)
    write_to_file<0>(thread, seat);
}

void map_file(Tracee& thread, Seat& seat) {
  const std::string file = deferred_file(thread, seat, 4);
  if (file.empty() || !has_filter(Trap::kWritesToMemory, file, thread, seat)) return;
  thread.call.args[2] &= ~uint64_t{PROT_WRITE};
  if (const int64_t start = thread.perform(); start > 0)
    seat->enclosure->deferred.mappings.emplace(start, start + thread.call.args[1]);
}

// Where the kernel writes for a thread, it sends no signal, and the call would fail.
void before_write_at(const Tracee& thread, Seat& seat, uint64_t address) {
  const auto holds_it = [&](const auto& span) {
    return span.first <= address && address < span.second;
  };
  if (std::ranges::any_of(seat->enclosure->deferred.mappings, holds_it))
    hear_of_bad_write(thread, seat, address);
}

template <int kArg>
void write_to_memory(Tracee& thread, Seat& seat) {
  before_write_at(thread, seat, thread.call.args[kArg]);
}

void read_into_parts(Tracee& thread, Seat& seat) {
  const auto& args = thread.call.args;
  for (uint64_t part = 0; part < std::min<uint64_t>(args[2], IOV_MAX); ++part)
    before_write_at(thread, seat, thread.read_as<uint64_t>(args[1] + part * sizeof(iovec)));
}

}  // namespace

bool open_without_copy(FileUse& use, Tracee& thread, Seat& seat) {
  const Place& place = use.place();
  // What is open when the subject has loaded stays open for all runs, so none could do better.
  if (seat->run == RealChanges::kLoading || place.state == Place::kOwn ||
      seat->containment->is_copied_first(place.source) || !use.is_private() ||
      status_of(place.source).st_size < kLargeFileBytes)
    return false;
  use.require_right_to_write();
  if (!has_filter(Trap::kWritesToFiles, place.source, thread, seat)) return true;
  seat->enclosure->deferred.files.insert(place.source);
  thread.call.args[2] &= ~uint64_t{O_ACCMODE};
  perform_on(thread, 1, use.to_look());
  return true;
}

void hear_of_bad_write(const Tracee& thread, Seat& seat, uint64_t address) {
  const std::scoped_lock lock(seat->containment->mutex);
  std::ifstream mappings(fmt::format("/proc/{}/maps", thread.id()));
  for (std::string line; std::getline(mappings, line);) {
    uint64_t start = 0;
    uint64_t end = 0;
    char dash = 0;
    std::istringstream(line) >> std::hex >> start >> dash >> end;
    if (address < start || address >= end) continue;
    for (const std::string& file : seat->enclosure->deferred.files) {
      if (line.ends_with(' ' + file))
        seat->containment->repeat_with_copy_of(file, *seat->enclosure);
    }
    return;
  }
}

std::vector<Trap> write_traps() {
  constexpr auto kFiles = Trap::kWritesToFiles;
  constexpr auto kMemory = Trap::kWritesToMemory;
  std::vector<Trap> traps = {
      {SYS_copy_file_range, write_to_file<2>, {}, kFiles},
      {SYS_splice, write_to_file<2>, {}, kFiles},
      {SYS_fcntl, control_file, {}, kFiles},
      {SYS_mmap, map_file, {3, MAP_SHARED, MAP_SHARED}, kFiles},
      {SYS_mprotect, write_to_memory<0>, {2, PROT_WRITE, PROT_WRITE}, kMemory}};
  for (const int number : {SYS_write, SYS_writev, SYS_pwrite64, SYS_pwritev, SYS_pwritev2,
                           SYS_ftruncate, SYS_fallocate, SYS_sendfile})
    traps.push_back({number, write_to_file<0>, {}, kFiles});
  for (const int number : {SYS_read, SYS_pread64, SYS_recvfrom})
    traps.push_back({number, write_to_memory<1>, {}, kMemory});
  for (const int number : {SYS_readv, SYS_preadv, SYS_preadv2})
    traps.push_back({number, read_into_parts, {}, kMemory});
  return traps;
}

}  // namespace rankcheck::harness
