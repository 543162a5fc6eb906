// The calls that only look at a file or a folder.
#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <rankcheck/harness/containment/containment.h>
#include <rankcheck/harness/containment/path_calls.h>
#include <sys/syscall.h>

namespace rankcheck::harness {
namespace {

// It is newer than the headers that the wheel is built with, and alike on all architectures.
constexpr int kFaccessat2 = 439;
// Our positions in a folder are told from the file system's own by these upper bits.
constexpr int64_t kOurPositions = int64_t{0x2A5} << 32;

template <int kArg>
void look(Tracee& thread, Seat& seat) {
  look_at(named(thread, seat, kArg, FileUse::kAlways, false), thread, kArg);
}

bool is_taken_folder(const Place& place) {
  return place.error == 0 && place.state == Place::kTaken && S_ISDIR(place.type);
}

// At rights or attributes. Those of a folder that the run has changed are its stand-in's.
void look_at_status(const FileUse& use, Tracee& thread, Seat& seat, int arg) {
  if (is_taken_folder(use.place())) {
    perform_on(thread, arg, seat->disk->take(use.place().path));
  } else {
    look_at(use, thread, arg);
  }
}

template <Follows kFollows>
void get_attributes(Tracee& thread, Seat& seat) {
  look_at_status(named(thread, seat, 0, kFollows, false), thread, seat, 0);
}

void get_rights(Tracee& thread, Seat& seat) {
  const uint64_t flags = thread.call.number == kFaccessat2 ? thread.call.args[3] : 0;
  if (!is_about_descriptor(thread, flags))
    look_at_status(named(thread, seat, 1, follows_by(flags)), thread, seat, 1);
}

void get_status(Tracee& thread, Seat& seat) {
  const auto& args = thread.call.args;
  const bool is_statx = thread.call.number == SYS_statx;
  FileUse use = named(thread, seat, 1, follows_by(args[is_statx ? 2 : 3]));
  const Place& place = use.place();
  // cp and tar refuse a file whose inode, once it is open, is not the one that they had seen.
  if (use.needs_copy_to_read()) {
    perform_on(thread, 1, use.to_read());
    return;
  }
  if (!is_taken_folder(place)) {
    look_at(use, thread, 1);
    return;
  }
  const struct stat status = seat->disk->status_of_taken_folder(place);
  if (is_statx) {
    struct statx wide = {};
    if (::syscall(SYS_statx, AT_FDCWD, place.source.c_str(), 0, args[3], &wide) != 0)
      throw Errno{errno};
    wide.stx_mode = status.st_mode;
    wide.stx_nlink = status.st_nlink;
    wide.stx_atime = {status.st_atim.tv_sec, static_cast<uint32_t>(status.st_atim.tv_nsec)};
    wide.stx_mtime = {status.st_mtim.tv_sec, static_cast<uint32_t>(status.st_mtim.tv_nsec)};
    thread.write(args[4], &wide, sizeof wide);
  } else {
    thread.write(args[2], &status, sizeof status);
  }
  thread.answer(0);
}

void read_link(Tracee& thread, Seat& seat) {
  if (is_about_descriptor(thread, AT_EMPTY_PATH)) return;
  const FileUse use = named(thread, seat, 1, FileUse::kBeforeSlash);
  const Place& place = use.place();
  const int room = thread.descriptor(3);
  // That a file is no link says nothing of what an earlier run has left in it.
  if (place.error == 0 && S_ISREG(place.type) && !use.ends_in_slash()) throw Errno{EINVAL};
  if (place.error != 0 || !S_ISLNK(place.type) || process_of(place.source) == 0 || room <= 0) {
    look_at(use, thread, 1);
    return;
  }
  const std::string shown = seat->disk->shown(target_of(place.source)).substr(0, room);
  thread.write(thread.call.args[2], shown.data(), shown.size());
  thread.answer(shown.empty() ? -EACCES : std::ssize(shown));
}

void get_working_folder(Tracee& thread, Seat& seat) {
  const std::string source = target_of(thread.link_to(AT_FDCWD));
  const std::string shown = seat->disk->shown(source);
  if (shown == source || !S_ISDIR(status_of(source).st_mode)) return;
  if (shown.size() >= thread.call.args[1]) throw Errno{ERANGE};
  thread.write(thread.call.args[0], shown.c_str(), shown.size() + 1);
  thread.answer(std::ssize(shown) + 1);
}

// A folder that the run has changed is open as the real one, so we give its entries ourselves. How
// far the reader has come is kept as the descriptor's position, which forks and copies share.
void list_folder(Tracee& thread, Seat& seat) {
  const SystemCall asked = thread.call;
  const std::string source = target_of(thread.link_to(thread.descriptor(0)));
  if (!source.starts_with('/') || seat->disk->is_in_a_mirror(source)) return;
  if (seat->may_write && seat->run != RealChanges::kLoading &&
      seat->containment->real_changes().holds_what_another_left(source, seat->run))
    seat->enclosure->has_met_leftovers = true;
  const Place folder = seat->disk->find(seat->disk->shown(source), false);
  if (folder.state == Place::kOwn || (folder.error == 0 && folder.type == 0))
    throw Errno{ENOENT};  // The run has removed it.
  if (!is_taken_folder(folder)) return;
  const int64_t position =
      number_in_proc(fmt::format("/proc/{}/fdinfo/{}", thread.id(), thread.descriptor(0)), "pos");
  // A listing that began before the first change need not show any.
  if (position != 0 && position >> 32 != kOurPositions >> 32) return;
  std::string entries;
  int64_t next = position;
  bool is_full = false;
  seat->disk->list(folder, static_cast<uint32_t>(position), [&](const Disk::Entry& entry) {
    const size_t size = (offsetof(dirent64, d_name) + entry.name.size() + 8) / 8 * 8;
    is_full = entries.size() + size > static_cast<uint32_t>(asked.args[2]);
    if (is_full) return false;
    next = kOurPositions + entry.position + 1;
    const dirent64 head{entry.inode, next, static_cast<uint16_t>(size), entry.type};
    entries.append(reinterpret_cast<const char*>(&head), offsetof(dirent64, d_name));
    entries.append(entry.name).append(size - offsetof(dirent64, d_name) - entry.name.size(), '\0');
    return true;
  });
  if (entries.empty()) return thread.answer(is_full ? -EINVAL : 0);
  thread.write(asked.args[1], entries.data(), entries.size());
  thread.call = {SYS_lseek, {asked.args[0], static_cast<uint64_t>(next), SEEK_SET}};
  if (const int64_t moved = thread.perform(); moved != next && moved != -ESRCH)
    throw std::runtime_error("the file system of " + source + " cannot seek in a folder");
  thread.answer(std::ssize(entries));
}

}  // namespace

std::vector<Trap> look_traps() {
  constexpr auto kAlways = FileUse::kAlways;
  constexpr auto kItself = FileUse::kBeforeSlash;
  return {
      // With AT_EMPTY_PATH these are how fstat is done, far too often to be stopped.
      {SYS_newfstatat, get_status, {3, AT_EMPTY_PATH, 0}},
      {SYS_statx, get_status, {2, AT_EMPTY_PATH, 0}},
      {SYS_faccessat, get_rights},
      {kFaccessat2, get_rights},
      {SYS_statfs, look<0>},
      {SYS_chdir, look<0>},
      {SYS_getxattr, get_attributes<kAlways>},
      {SYS_listxattr, get_attributes<kAlways>},
      {SYS_lgetxattr, get_attributes<kItself>},
      {SYS_llistxattr, get_attributes<kItself>},
      {SYS_inotify_add_watch, look<1>},
      {SYS_readlinkat, read_link},
      {SYS_getcwd, get_working_folder},
      {SYS_getdents64, list_folder},
#if defined(__x86_64__)
      {SYS_stat, from_here<SYS_newfstatat, get_status, 2>},
      {SYS_lstat, from_here<SYS_newfstatat, get_status, 2, AT_SYMLINK_NOFOLLOW>},
      {SYS_access, from_here<SYS_faccessat, get_rights, 2>},
      {SYS_readlink, from_here<SYS_readlinkat, read_link, 3>},
#endif
  };
}

}  // namespace rankcheck::harness
