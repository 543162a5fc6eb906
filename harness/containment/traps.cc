#include <fmt/format.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <rankcheck/harness/containment/containment.h>
#include <rankcheck/harness/containment/traps.h>

namespace rankcheck::harness {
namespace {

#if defined(__x86_64__)
constexpr uint32_t kArchitecture = AUDIT_ARCH_X86_64;
#else
constexpr uint32_t kArchitecture = AUDIT_ARCH_AARCH64;
#endif

// mseal, of Linux 6.10. A later call might change a file in a way that we know nothing of.
constexpr uint32_t kLastKnownCall = 462;

const std::vector<Trap>& all_traps() {
  static const std::vector<Trap> all = [] {
    std::vector<Trap> traps;
    for (const auto some : {look_traps, open_traps, status_traps, name_traps, socket_traps,
                            machine_traps, write_traps})
      std::ranges::copy(some(), std::back_inserter(traps));
    return traps;
  }();
  return all;
}

}  // namespace

std::vector<uint8_t> filter_program(Trap::Filter filter) {
  const auto load = [](size_t offset) -> sock_filter {
    return BPF_STMT(BPF_LD | BPF_W | BPF_ABS, static_cast<uint32_t>(offset));
  };
  const auto skip_unless = [](uint32_t value, uint8_t count) -> sock_filter {
    return BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, count);
  };
  const sock_filter load_number = load(offsetof(seccomp_data, nr));
  const sock_filter missing = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS);
  const sock_filter stop = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE);
  std::vector<sock_filter> program = {load(offsetof(seccomp_data, arch)),
                                      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, kArchitecture, 1, 0),
                                      missing,
                                      load_number,
                                      BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, kLastKnownCall, 0, 1),
                                      missing};
  for (const auto& [number, handle, only, its_filter] : all_traps()) {
    if (its_filter != filter) continue;
    const sock_filter action = handle != nullptr ? stop : missing;
    if (only.mask == 0) {
      program.insert(program.end(), {skip_unless(number, 1), action});
      continue;
    }
    sock_filter test = skip_unless(only.value, 1);
    if (only.is_exception) std::swap(test.jt, test.jf);
    program.insert(program.end(),
                   {skip_unless(number, 5), load(offsetof(seccomp_data, args) + 8 * only.arg),
                    BPF_STMT(BPF_ALU | BPF_AND | BPF_K, only.mask), test, action, load_number});
  }
  program.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  const auto* bytes = reinterpret_cast<const uint8_t*>(program.data());
  return {bytes, bytes + program.size() * sizeof(sock_filter)};
}

void handle_call(Tracee& thread, Seat& seat) {
  const auto trap = std::ranges::find(all_traps(), thread.call.number, &Trap::number);
  // A filter of the subject's own may ask for a tracer too.
  if (trap == all_traps().end() || trap->handle == nullptr) return thread.answer(-ENOSYS);
  const std::scoped_lock lock(seat->containment->mutex);
  try {
    trap->handle(thread, seat);
  } catch (const Errno& error) {
    thread.answer(-error.number);
  } catch (const Tracee::BadAddress&) {
    thread.answer(-EFAULT);
  } catch (const std::exception& error) {
    seat->enclosure->forbid(fmt::format("cannot keep the run to itself: {}", error.what()));
    thread.answer(-EIO);
  }
}

}  // namespace rankcheck::harness
