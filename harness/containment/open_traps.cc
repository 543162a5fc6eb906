// The calls that open, cut or run a file.
#include <fcntl.h>
#include <fmt/format.h>
#include <rankcheck/harness/containment/containment.h>
#include <rankcheck/harness/containment/deferred_copies.h>
#include <rankcheck/harness/containment/entrance.h>
#include <rankcheck/harness/containment/path_calls.h>
#include <rankcheck/harness/containment/plain_folders.h>
#include <sys/syscall.h>

namespace rankcheck::harness {
namespace {

// It is newer than the headers that the wheel is built with, and alike on all architectures.
constexpr int kOpenat2 = 437;

void note_lack_of_right_to_run(const FileUse& use, Seat& seat) {
  if (use.place().state != Place::kOwn || seat->containment->can_run_programs()) return;
  seat->enclosure->deny(fmt::format(
      "It could not run {}, which it had written, since nothing in the temporary folder may be "
      "run. Set TMPDIR to another.",
      use.place().path));
}

void run_program(Tracee& thread, Seat& seat) {
  const int arg = thread.call.number == SYS_execveat ? 1 : 0;
  const uint64_t flags = arg == 1 ? thread.call.args[4] : 0;
  if (is_about_descriptor(thread, flags)) return;
  const FileUse use = named(thread, seat, arg, follows_by(flags), arg == 1);
  if (run_through_entrance(use, thread, *seat, arg)) return;
  const int64_t result = look_at(use, thread, arg);
  if (result == -EACCES) note_lack_of_right_to_run(use, seat);
  // The kernel looks for the program after "#!" by itself, among the real files.
  if (result == -ENOENT) {
    seat->enclosure->deny(fmt::format(
        "It could not run {}, whose interpreter does not really exist. If the run makes that, "
        "--writable lets it.",
        use.place().path));
  }
}

// Those that keep nothing, terminals, and accelerators.
bool is_harmless_device(const std::string& path) {
  const auto starts = [&](const char* start) {
    return path.starts_with(std::string("/dev/") + start);
  };
  return path == "/dev/tty" ||
         std::ranges::any_of(std::array{"null", "zero", "full", "random", "urandom", "ptmx", "pts/",
                                        "nvidia", "dri/", "kfd", "dxg", "accel/", "infiniband/"},
                             starts);
}

// Opening one may wait for another process.
void open_special(const FileUse& use, Tracee& thread, bool writes) {
  const Place& place = use.place();
  const bool is_real = place.state == Place::kReal || place.state == Place::kTaken;
  // To read from a real pipe is to take from its reader.
  if (is_real && S_ISFIFO(place.type)) use.require_allowed("a pipe to another program");
  if (writes && !S_ISFIFO(place.type) && !S_ISSOCK(place.type) && !is_harmless_device(place.source))
    use.require_allowed("a device");
  thread.call.args[1] = thread.lend(use.to_look());
  thread.start();
}

void open_file(Tracee& thread, Seat& seat) {
  uint64_t& flags = thread.call.args[2];
  const auto has = [&](uint64_t bits) { return (flags & bits) == bits; };
  const bool must_be_new = has(O_CREAT | O_EXCL);
  const std::string path = thread.read_path(thread.call.args[1]);
  const bool is_itself = must_be_new || (has(O_CREAT) && path.ends_with('/'));
  FileUse use(thread, *seat, thread.descriptor(0), path,
              is_itself         ? FileUse::kNever
              : has(O_NOFOLLOW) ? FileUse::kBeforeSlash
                                : FileUse::kAlways);
  const Place& place = use.place();
  const bool writes = (flags & O_ACCMODE) != O_RDONLY || has(O_TRUNC);
  const bool is_special = place.error == 0 && place.type != 0 && !S_ISREG(place.type) &&
                          !S_ISDIR(place.type) && !S_ISLNK(place.type);
  if (!has(O_PATH) && !has(O_DIRECTORY) && !is_special)
    use.note(thread, has(O_TRUNC) || must_be_new ? "fill"
                     : writes || has(O_CREAT)    ? "append"
                                                 : "read");
  if ((has(O_DIRECTORY) || S_ISDIR(place.type)) && !has(O_PATH)) use.note_listing();
  if (has(O_PATH) || (!writes && !has(O_CREAT) && !is_special && !use.needs_copy_to_read())) {
    if (last_name(place.path).find(".so") != std::string::npos && place.type != 0)
      note_lack_of_right_to_run(use, seat);
    look_at(use, thread, 1);
    return;
  }
  use.note_look(has(O_CREAT) && !must_be_new &&
                (has(O_TRUNC) || ((flags & O_ACCMODE) == O_WRONLY && has(O_APPEND))));
  use.require_way();
  if (use.is_private()) flags &= ~O_DIRECT;  // The mirror may be in memory.
  if (has(O_CREAT) && use.ends_in_slash()) throw Errno{EISDIR};
  if (place.type == 0 ? has(O_CREAT) : has(O_TRUNC) && S_ISREG(place.type))
    use.note(has(O_APPEND) ? Snapshots::kMake : Snapshots::kFill);
  if (has(O_CREAT) && (place.type == 0 || must_be_new)) {
    if (perform_on(thread, 1, use.to_make()) >= 0) use.settle();
    return;
  }
  use.require_there();
  if (S_ISLNK(place.type)) throw Errno{ELOOP};
  if (S_ISDIR(place.type) != has(O_TMPFILE)) throw Errno{S_ISDIR(place.type) ? EISDIR : ENOTDIR};
  if (!S_ISDIR(place.type) && has(O_DIRECTORY)) throw Errno{ENOTDIR};
  flags &= ~O_CREAT;
  if (is_special) return open_special(use, thread, writes);
  if (has(O_RDWR) && !has(O_TRUNC) && S_ISREG(place.type) && open_without_copy(use, thread, seat))
    return;
  perform_on(thread, 1,
             !writes ? use.to_read()
             : S_ISDIR(place.type)
                 ? use.to_change_status()
                 : use.to_write(has(O_TRUNC) ? FileUse::kNothing : FileUse::kContent));
}

void truncate_file(Tracee& thread, Seat& seat) {
  FileUse use = named(thread, seat, 0, FileUse::kAlways, false);
  use.note_look();
  use.require_there();
  if (!S_ISREG(use.place().type)) throw Errno{S_ISDIR(use.place().type) ? EISDIR : EINVAL};
  perform_on(thread, 0,
             use.to_write(thread.call.args[1] == 0 ? FileUse::kNothing : FileUse::kContent));
}

}  // namespace

std::vector<Trap> open_traps() {
  return {
      {SYS_openat, open_file, {2, ~uint32_t{O_PATH}, kPlainRead, true}},
      {SYS_truncate, truncate_file},
      {SYS_execve, run_program},
      {SYS_execveat, run_program},
      {kOpenat2, nullptr},
      {SYS_name_to_handle_at, nullptr},
      {SYS_open_by_handle_at, nullptr},
#if defined(__x86_64__)
      {SYS_open, from_here<SYS_openat, open_file, 3>},
      {SYS_creat,
       [](Tracee& thread, Seat& seat) {
         const auto& args = thread.call.args;
         thread.call = {SYS_openat, {kHere, args[0], O_CREAT | O_WRONLY | O_TRUNC, args[1]}};
         open_file(thread, seat);
       }},
#endif
  };
}

}  // namespace rankcheck::harness
