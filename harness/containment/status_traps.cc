// The calls that change a file's mode, owner, times or attributes.
#include <fcntl.h>
#include <fmt/format.h>
#include <rankcheck/harness/containment/containment.h>
#include <rankcheck/harness/containment/path_calls.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

namespace rankcheck::harness {
namespace {

// It is newer than the headers that the wheel is built with, and alike on all architectures.
constexpr int kFchmodat2 = 452;

// Only a file's owner may set its mode, or give it other times than the present.
bool needs_owner(const SystemCall& call) {
#if defined(__x86_64__)
  if (call.number == SYS_chmod) return true;
#endif
  return call.number == SYS_fchmodat || (call.number == SYS_utimensat && call.args[2] != 0);
}

template <int kArg, Follows kFollows>
void change_status(Tracee& thread, Seat& seat) {
  FileUse use = named(thread, seat, kArg, kFollows, kArg == 1);
  use.note_look();
  perform_on(thread, kArg, use.to_change_status(needs_owner(thread.call)));
}

// A descriptor that is open only for reading can change its file's status all the same. So the call
// becomes `by_path`, which has the file's path as argument `arg`.
void change_status_of_open_file(Tracee& thread, Seat& seat, const SystemCall& by_path, int arg) {
  const std::string link = thread.link_to(thread.descriptor(0));
  const std::string real = target_of(link);
  if (!leads_to_a_name(link) || seat->disk->is_in_a_mirror(real)) return;
  FileUse use(thread, *seat, AT_FDCWD, seat->disk->shown(real), FileUse::kNever);
  if (use.place().error != 0 || use.place().type == 0 || S_ISLNK(use.place().type))
    return thread.answer(0);
  const std::string path = use.to_change_status(needs_owner(by_path));
  thread.call = by_path;
  perform_on(thread, arg, path);
}

template <int kFlagsArg>
void change_status_by_flags(Tracee& thread, Seat& seat) {
  const uint64_t flags = kFlagsArg == 0 ? 0 : thread.call.args[kFlagsArg];
  if (thread.call.args[1] == 0 || is_about_descriptor(thread, flags))
    return change_status_of_open_file(thread, seat, SystemCall(thread.call), 1);
  (follows_by(flags) == FileUse::kAlways ? change_status<1, FileUse::kAlways>
                                         : change_status<1, FileUse::kBeforeSlash>)(thread, seat);
}

// Such as chattr, or btrfs's removal of a subvolume.
void control_file_system(Tracee& thread, Seat& seat) {
  const auto request = static_cast<uint32_t>(thread.call.args[1]);
  const auto is = [&](uint32_t type, uint32_t number) {
    return _IOC_TYPE(request) == type && _IOC_NR(request) == number;
  };
  // FIEMAP only reads. FICLONE and FICLONERANGE need a file that is open for writing.
  if (is('f', 11) || is(0x94, 9) || is(0x94, 13)) return;
  const std::string source = target_of(thread.link_to(thread.descriptor(0)));
  const mode_t type = status_of(source).st_mode;
  if (!source.starts_with('/') || !(S_ISREG(type) || S_ISDIR(type))) return;
  if (seat->may_write && seat->containment->real_changes().is_writable(source) &&
      !seat->containment->is_ours(source))
    return;
  const std::string shown = seat->disk->shown(source);
  seat->enclosure->forbid(fmt::format(
      "a change to {0} was stopped, since an ioctl of its file system cannot be kept private. To "
      "let it really happen, add --writable {0}",
      shown));
  throw Errno{EPERM};
}

// A call on a descriptor, whose twin `kNumber` takes a path in its place, or after it.
template <int kNumber, int kArg>
void by_descriptor(Tracee& thread, Seat& seat) {
  const auto& args = thread.call.args;
  const SystemCall twin = {kNumber,
                           kArg == 0 ? args : std::array<uint64_t, 6>{kHere, 0, args[1], args[2]}};
  change_status_of_open_file(thread, seat, twin, kArg);
}

}  // namespace

std::vector<Trap> status_traps() {
  constexpr auto kAlways = FileUse::kAlways;
  constexpr auto kItself = FileUse::kBeforeSlash;
  std::vector<Trap> traps = {
      {SYS_fchmodat, change_status<1, kAlways>},
      {SYS_fchownat, change_status_by_flags<4>},
      {SYS_utimensat, change_status_by_flags<3>},
      {SYS_setxattr, change_status<0, kAlways>},
      {SYS_removexattr, change_status<0, kAlways>},
      {SYS_lsetxattr, change_status<0, kItself>},
      {SYS_lremovexattr, change_status<0, kItself>},
      {SYS_fchmod, by_descriptor<SYS_fchmodat, 1>},
      {SYS_fchown, by_descriptor<SYS_fchownat, 1>},
      {SYS_fsetxattr, by_descriptor<SYS_setxattr, 0>},
      {SYS_fremovexattr, by_descriptor<SYS_removexattr, 0>},
      {kFchmodat2, nullptr},
#if defined(__x86_64__)
      {SYS_chmod, change_status<0, kAlways>},
      {SYS_chown, change_status<0, kAlways>},
      {SYS_lchown, change_status<0, kItself>},
      {SYS_utime, change_status<0, kAlways>},
      {SYS_utimes, change_status<0, kAlways>},
      {SYS_futimesat, change_status_by_flags<0>},
#endif
  };
  for (const uint32_t type : std::array<uint32_t, 4>{'f', 'v', 'X', 0x94}) {
    traps.push_back({SYS_ioctl,
                     control_file_system,
                     {1, _IOC(_IOC_WRITE, 0xFFU, 0, 0), _IOC(_IOC_WRITE, type, 0, 0)}});
  }
  return traps;
}

}  // namespace rankcheck::harness
