// The calls that reach other processes or the machine itself, and a rank's requests to us.
#include <fmt/format.h>
#include <rankcheck/harness/containment/containment.h>
#include <rankcheck/harness/containment/entry.h>
#include <rankcheck/harness/containment/plain_folders.h>
#include <rankcheck/harness/containment/snapshots.h>
#include <rankcheck/harness/containment/traps.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include <csignal>

namespace rankcheck::harness {
namespace {

// They are newer than the headers that the wheel is built with, and alike on all architectures.
constexpr int kPidfdSendSignal = 424;
constexpr int kIoUringSetup = 425;
constexpr int kOpenTree = 428;
constexpr int kFspick = 433;
constexpr int kPidfdGetfd = 438;
constexpr int kMountSetattr = 442;
constexpr int kQuotactlFd = 443;

// A negative `target` is a process group.
void require_own_process(pid_t target, Seat& seat) {
  if (target == 0 || seat->enclosure->has_had(std::abs(target))) return;
  if (target != -1 && ::kill(target, 0) != 0) throw Errno{errno};
  seat->enclosure->deny(
      "It tried to signal or control a process that it had not started, and was refused.");
  throw Errno{EPERM};
}

template <int kSignalArg>
void send_signal(Tracee& thread, Seat& seat) {
  if (thread.descriptor(kSignalArg) != 0) require_own_process(thread.descriptor(0), seat);
}

template <int kArg>
void control_process(Tracee& thread, Seat& seat) {
  require_own_process(thread.descriptor(kArg), seat);
}

void signal_by_descriptor(Tracee& thread, Seat& seat) {
  const int64_t target =
      number_in_proc(fmt::format("/proc/{}/fdinfo/{}", thread.id(), thread.descriptor(0)), "Pid");
  if (target <= 0) throw Errno{ESRCH};
  if (thread.descriptor(1) != 0) require_own_process(static_cast<pid_t>(target), seat);
}

void refuse_to_administer(Tracee& /*thread*/, Seat& seat) {
  seat->enclosure->deny(
      "It tried to change the machine's mounts, clock, name or kernel, and was refused.");
  throw Errno{EPERM};
}

void name_the_node(Tracee& thread, Seat& seat) {
  if (seat->host_name.empty()) return;
  utsname names{};
  ::uname(&names);
  std::ranges::fill(names.nodename, 0);
  seat->host_name.copy(names.nodename, sizeof names.nodename - 1);
  thread.write(thread.call.args[0], &names, sizeof names);
  thread.answer(0);
}

// The worker's base/contained.py numbers the three.
void hear_snapshot_request(Tracee& thread, Seat& seat) {
  const Enclosure& enclosure = *seat->enclosure;
  if (!enclosure.snapshots) return;
  const uint64_t request = thread.call.args[1];
  const auto number = static_cast<int64_t>(thread.call.args[2]);
  if (request == 0) return enclosure.snapshots->follow(number);
  if (request == 1 ? !enclosure.snapshots->take(number, thread.id(), enclosure)
                   : !enclosure.snapshots->let_others_go_first(thread.id(), enclosure))
    throw Errno{EAGAIN};
}

void hear_request(Tracee& thread, Seat& seat) {
  thread.answer(0);
  // We could no longer read the paths of a process that has made itself unfit for a core dump.
  if (thread.descriptor(0) == PR_SET_DUMPABLE) return;
  if (thread.descriptor(0) == kPlainFolderRequest) {
    const FileUse folder(thread, *seat, AT_FDCWD, thread.read_path(thread.call.args[1]),
                         FileUse::kAlways);
    if (!declare_plain(folder.place(), *seat)) throw Errno{EPERM};
    return;
  }
  if (thread.descriptor(0) == kSnapshotRequest) return hear_snapshot_request(thread, seat);
  if (thread.descriptor(0) == kSeatRequest) {
    const auto& offered = seat->enclosure->seats;
    const uint64_t number = thread.call.args[1];
    if (number >= offered.size() || offered[number].expired()) throw Errno{EINVAL};
    seat = offered[number].lock();
    return;
  }
  if (!seat->next) {
    seat->next = std::make_shared<View>(seat->containment->view_for_a_run(seat->enclosure));
  }
  seat = Seat(seat->next);
}

}  // namespace

std::vector<Trap> machine_traps() {
  std::vector<Trap> traps = {{SYS_kill, send_signal<1>},
                             {SYS_tkill, send_signal<1>},
                             {SYS_tgkill, send_signal<2>},
                             {SYS_rt_sigqueueinfo, send_signal<1>},
                             {SYS_rt_tgsigqueueinfo, send_signal<2>},
                             {kPidfdSendSignal, signal_by_descriptor},
                             {SYS_ptrace, control_process<1>},
                             {SYS_process_vm_writev, control_process<0>},
                             {SYS_uname, name_the_node},
                             {SYS_prctl, hear_request, {0, ~0U, kNextRunRequest}},
                             {SYS_prctl, hear_request, {0, ~0U, kSeatRequest}},
                             {SYS_prctl, hear_request, {0, ~0U, kPlainFolderRequest}},
                             {SYS_prctl, hear_request, {0, ~0U, PR_SET_DUMPABLE}},
                             {SYS_prctl, hear_request, {0, ~0U, kSnapshotRequest}},
                             // These would give a run files without a call that names them.
                             {kIoUringSetup, nullptr},
                             {kPidfdGetfd, nullptr},
                             {SYS_fanotify_init, nullptr},
                             {kMountSetattr, nullptr},
                             {kQuotactlFd, nullptr}};
  for (int number = kOpenTree; number <= kFspick; ++number) traps.push_back({number, nullptr});
  for (const int number :
       {SYS_mount, SYS_umount2, SYS_pivot_root, SYS_chroot, SYS_setns, SYS_swapon, SYS_swapoff,
        SYS_acct, SYS_quotactl, SYS_reboot, SYS_kexec_load, SYS_init_module, SYS_finit_module,
        SYS_delete_module, SYS_sethostname, SYS_setdomainname, SYS_settimeofday, SYS_clock_settime})
    traps.push_back({number, refuse_to_administer});
  return traps;
}

}  // namespace rankcheck::harness
