#include <fcntl.h>
#include <fmt/format.h>
#include <rankcheck/harness/containment/deferred_copies.h>
#include <rankcheck/harness/containment/tracer.h>
#include <rankcheck/harness/containment/traps.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <utility>

namespace rankcheck::harness {
namespace {

constexpr int kTraceOptions = PTRACE_O_EXITKILL | PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD |
                              PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE |
                              PTRACE_O_TRACEEXEC;
// PTRACE_EVENT_STOP, which older C libraries lack.
constexpr int kStopEvent = 128;

std::array<Descriptor, 2> pipe_ends() {
  int ends[2];
  require_done(::pipe2(ends, O_CLOEXEC));
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

void write_line(const Descriptor& pipe, const std::string& line) {
  std::ignore = ::write(pipe.get(), (line + '\n').data(), line.size() + 1);
}

// 0 if the thread has been killed meanwhile.
pid_t other_thread_in_event(pid_t thread) {
  unsigned long other = 0;
  ::ptrace(PTRACE_GETEVENTMSG, thread, 0, &other);
  return static_cast<pid_t>(other);
}

}  // namespace

Tracer::Tracer(Containment& containment)
    : containment_(containment),
      asking_(pipe_ends()),
      answering_(pipe_ends()),
      thread_(&Tracer::serve, this) {}

Tracer::~Tracer() {
  enclosure_->end();
  write_line(asking_[1], "0");
  thread_.join();
}

Json Tracer::invitation() const {
  const auto path = [](const Descriptor& end) {
    return fmt::format("/proc/{}/fd/{}", ::getpid(), end.get());
  };
  return {{"ask", path(asking_[1])},
          {"answer", path(answering_[0])},
          {"filter", Json::binary(filter_program(Trap::kOfAll))},
          {"tmp", containment_.temporary_folder(0)}};
}

void Tracer::seat_next_fork(Seat seat) {
  const std::scoped_lock lock(seating_);
  next_seat_ = std::move(seat);
}

bool Tracer::seize_host() {
  char line[32] = {};
  while (::read(asking_[0].get(), line, sizeof line - 1) < 0 && errno == EINTR) {
  }
  host_ = static_cast<pid_t>(std::strtol(line, nullptr, 10));
  if (host_ <= 0) return false;
  if (::ptrace(PTRACE_SEIZE, host_, 0, kTraceOptions) == 0) {
    const auto view = std::make_shared<View>(containment_.loading_view(enclosure_));
    threads_.emplace(host_, Thread{{host_, stops_}, std::make_shared<Seat>(view)});
    enclosure_->admit(host_);
    id_ = static_cast<pid_t>(::syscall(SYS_gettid));
    write_line(answering_[1], "traced");
    return true;
  }
  const std::string refusal = fmt::format(
      "rankcheck must trace it to keep your files safe, and this system refuses ptrace ({}). That "
      "happens under a debugger, and where kernel.yama.ptrace_scope is above 1. To run it with no "
      "protection at all, add --writable / --network",
      std::strerror(errno));
  containment_.is_untraced =
      containment_.access.network && containment_.real_changes().is_writable("/");
  write_line(answering_[1], containment_.is_untraced ? "untraced" : refusal);
  return false;
}

void Tracer::serve() {
  if (!seize_host()) return;
  while (const auto stop = stops_.next()) {
    hear(*stop);
    if (threads_.contains(host_)) continue;
    // Nothing outlives its host.
    for (const auto& [id, thread] : threads_) ::kill(id, SIGKILL);
    for (const auto& [id, status] : std::exchange(unclaimed_, {})) {
      if (WIFSTOPPED(status)) ::kill(id, SIGKILL);
    }
  }
}

void Tracer::forget(pid_t thread, int status) {
  const auto found = threads_.find(thread);
  if (found == threads_.end()) return;
  (*found->second.seat)->enclosure->release(thread, status);
  threads_.erase(found);
}

void Tracer::add_child(const Thread& parent, bool is_thread) {
  const pid_t id = other_thread_in_event(parent.tracee.id());
  if (id == 0) return;
  Thread child{{id, stops_}, parent.seat};
  if (!is_thread) child.tracee.inherit_room(parent.tracee);
  // The processes of a script's run move to other seats one by one.
  if (!is_thread && (*parent.seat)->entrance) child.seat = std::make_shared<Seat>(*parent.seat);
  if (const std::scoped_lock lock(seating_);
      parent.tracee.id() == host_ && !is_thread && next_seat_)
    child.seat = std::make_shared<Seat>(std::exchange(next_seat_, nullptr));
  (*child.seat)->enclosure->admit(id);
  threads_.emplace(id, std::move(child));
  if (auto heard = unclaimed_.extract(id)) hear({id, heard.mapped()});
}

void Tracer::hear(const Stops::Stop& stop) {
  const auto [id, status] = stop;
  const auto found = threads_.find(id);
  if (found == threads_.end()) {
    unclaimed_[id] = status;
    return;
  }
  if (!WIFSTOPPED(status)) return forget(id, status);
  Thread& thread = found->second;
  if (is_call_exit(status)) return thread.tracee.finish();
  const int signal = WSTOPSIG(status);
  const int event = status >> 16;
  switch (event) {
    case PTRACE_EVENT_SECCOMP:
      if (thread.tracee.begin()) handle_call(thread.tracee, *thread.seat);
      return thread.tracee.resume();
    case PTRACE_EVENT_FORK:
    case PTRACE_EVENT_VFORK:
    case PTRACE_EVENT_CLONE:
      add_child(thread, event == PTRACE_EVENT_CLONE);
      break;
    case PTRACE_EVENT_EXEC:
      // Whichever thread started the program, it goes on under its process's id.
      thread.tracee.lose_room();
      if (const pid_t former = other_thread_in_event(id); former != id) forget(former);
      break;
    case kStopEvent:
      if (signal == SIGTRAP) break;
      ::ptrace(PTRACE_LISTEN, id, 0, 0);  // It stays stopped until SIGCONT, as it would untraced.
      return;
    default:
      if (siginfo_t cause; signal == SIGSEGV && ::ptrace(PTRACE_GETSIGINFO, id, 0, &cause) == 0)
        hear_of_bad_write(thread.tracee, *thread.seat, reinterpret_cast<uint64_t>(cause.si_addr));
  }
  ::ptrace(PTRACE_CONT, id, 0, event == 0 ? signal : 0);
}

}  // namespace rankcheck::harness
