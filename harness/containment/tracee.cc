#include <elf.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <rankcheck/harness/containment/tracee.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <utility>

namespace rankcheck::harness {
namespace {

// For two paths, or an environment. They cannot go below the stack, which in Go is another's
// memory.
constexpr size_t kRoomBytes = 2 * Tracee::kMostVariableBytes;
constexpr size_t kLeastPageBytes = 4096;

#if defined(__x86_64__)
constexpr int kCallBytes = 2;
auto& result_register(user_regs_struct& all) { return all.rax; }
auto& program_counter(user_regs_struct& all) { return all.rip; }
auto& number_register(user_regs_struct& all) { return all.orig_rax; }
auto& argument_register(user_regs_struct& all, size_t index) {
  return *std::array{&all.rdi, &all.rsi, &all.rdx, &all.r10, &all.r8, &all.r9}[index];
}
#elif defined(__aarch64__)
constexpr int kCallBytes = 4;
auto& result_register(user_regs_struct& all) { return all.regs[0]; }
auto& program_counter(user_regs_struct& all) { return all.pc; }
auto& number_register(user_regs_struct& all) { return all.regs[8]; }
auto& argument_register(user_regs_struct& all, size_t index) { return all.regs[index]; }
#else
#error "containment knows the registers of x86-64 and AArch64 only"
#endif

template <typename Set>
bool exchange_registers(decltype(PTRACE_GETREGSET) request, pid_t thread, int which, Set& set) {
  iovec span{&set, sizeof set};
  return ::ptrace(request, thread, which, &span) == 0;
}

// At a call's start. With -1 the kernel skips it.
void set_call_number([[maybe_unused]] pid_t thread, [[maybe_unused]] user_regs_struct& all,
                     int number) {
#if defined(__x86_64__)
  all.orig_rax = number;
#else
  exchange_registers(PTRACE_SETREGSET, thread, NT_ARM_SYSTEM_CALL, number);
#endif
}

iovec their_span(uint64_t address, size_t size) {
  return {reinterpret_cast<void*>(address), size};  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

bool is_call_exit(int status) { return WIFSTOPPED(status) && WSTOPSIG(status) == (SIGTRAP | 0x80); }

std::optional<Stops::Stop> Stops::wait() {
  Stop stop{};
  // Other threads of ours have children and tracees of their own.
  while ((stop.thread = ::waitpid(-1, &stop.status, __WALL | __WNOTHREAD)) < 0) {
    if (errno != EINTR) return std::nullopt;
  }
  return stop;
}

std::optional<Stops::Stop> Stops::next() {
  if (early_.empty()) return wait();
  const Stop stop = early_.front();
  early_.pop_front();
  return stop;
}

// It waits for all, because a process's death is told only once its other threads are reaped.
bool Stops::await_exit(pid_t thread) {
  while (const auto stop = wait()) {
    if (stop->thread == thread && is_call_exit(stop->status)) return true;
    early_.push_back(*stop);
    if (stop->thread == thread) break;
  }
  return false;
}

bool Tracee::begin() {
  lent_ = 0;
  repeats_ = false;
  const bool is_there = exchange_registers(PTRACE_GETREGSET, id_, NT_PRSTATUS, registers_);
  state_ = is_there ? kUntouched : kGone;
  call.number = static_cast<int>(number_register(registers_));
  for (size_t index = 0; index < call.args.size(); ++index)
    call.args[index] = argument_register(registers_, index);
  if (!is_there || room_ != 0) return is_there;
  // Without room the call fails, with the error of mmap.
  repeats_ = perform_first(
                 {SYS_mmap,
                  {0, kRoomBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, ~0ULL}}) > 0;
  if (repeats_) room_ = result_;
  return false;
}

void Tracee::enter(const SystemCall& changed) const {
  user_regs_struct all = registers_;
  for (size_t index = 0; index < changed.args.size(); ++index)
    argument_register(all, index) = changed.args[index];
  set_call_number(id_, all, static_cast<int>(changed.number));
  exchange_registers(PTRACE_SETREGSET, id_, NT_PRSTATUS, all);
  ::ptrace(PTRACE_SYSCALL, id_, 0, 0);
}

// A program may count on finding its arguments in their registers afterwards.
void Tracee::leave(int64_t result, bool repeats) const {
  user_regs_struct all = registers_;
  if (state_ == kAnswered) set_call_number(id_, all, -1);
  if (repeats) {
    program_counter(all) -= kCallBytes;
#if defined(__x86_64__)
    all.rax = all.orig_rax;
#endif
  } else {
    result_register(all) = result;
  }
  exchange_registers(PTRACE_SETREGSET, id_, NT_PRSTATUS, all);
  ::ptrace(PTRACE_CONT, id_, 0, 0);
}

int64_t Tracee::result_now() const {
  user_regs_struct all{};
  exchange_registers(PTRACE_GETREGSET, id_, NT_PRSTATUS, all);
  return static_cast<int64_t>(result_register(all));
}

int64_t Tracee::perform() {
  enter(call);
  state_ = stops_.await_exit(id_) ? kPerformed : kGone;
  return result_ = state_ == kGone ? -ESRCH : result_now();
}

int64_t Tracee::perform_first(const SystemCall& other) {
  call = other;
  repeats_ = true;
  return perform();
}

void Tracee::start() { state_ = kStarted; }

void Tracee::finish() { leave(result_now(), false); }

void Tracee::answer(int64_t result) {
  if (state_ == kUntouched) state_ = kAnswered;
  result_ = result;
}

void Tracee::resume() {
  if (state_ == kUntouched) ::ptrace(PTRACE_CONT, id_, 0, 0);
  if (state_ == kStarted) enter(call);
  if (state_ == kAnswered || state_ == kPerformed) leave(result_, repeats_);
}

std::string Tracee::read(uint64_t address, size_t size) const {
  std::string bytes(size, '\0');
  const iovec ours{bytes.data(), size};
  const iovec theirs = their_span(address, size);
  if (::process_vm_readv(id_, &ours, 1, &theirs, 1, 0) != std::ssize(bytes)) throw BadAddress();
  return bytes;
}

std::string Tracee::read_path(uint64_t address, size_t most) const {
  std::string path;
  // The page after its end may not be there.
  while (path.find('\0') == std::string::npos && path.size() < most) {
    const uint64_t next = address + path.size();
    path += read(next, std::min<size_t>(512, kLeastPageBytes - next % kLeastPageBytes));
  }
  return path.substr(0, path.find('\0'));
}

void Tracee::write(uint64_t address, const void* bytes, size_t size) const {
  const iovec ours{const_cast<void*>(bytes), size};
  const iovec theirs = their_span(address, size);
  if (::process_vm_writev(id_, &ours, 1, &theirs, 1, 0) != static_cast<ssize_t>(size))
    throw BadAddress();
}

uint64_t Tracee::lend(const std::string& bytes) {
  if (bytes.size() >= PATH_MAX) throw std::system_error(ENAMETOOLONG, std::generic_category());
  return lend_variable(bytes);
}

uint64_t Tracee::lend_variable(const std::string& bytes) {
  const size_t size = (bytes.size() / sizeof room_ + 1) * sizeof room_;
  if (lent_ + size > kRoomBytes) throw std::system_error(E2BIG, std::generic_category());
  const uint64_t address = room_ + std::exchange(lent_, lent_ + size);
  write(address, bytes.c_str(), bytes.size() + 1);
  return address;
}

std::string Tracee::link_to(int descriptor) const {
  return descriptor == AT_FDCWD ? fmt::format("/proc/{}/cwd", id_)
                                : fmt::format("/proc/{}/fd/{}", id_, descriptor);
}

}  // namespace rankcheck::harness
