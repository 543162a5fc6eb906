// The calls that make, remove, rename or link an entry of a folder.
#include <fcntl.h>
#include <fmt/format.h>
#include <rankcheck/harness/containment/containment.h>
#include <rankcheck/harness/containment/path_calls.h>
#include <sys/syscall.h>

namespace rankcheck::harness {
namespace {

template <int kArg>
void make_entry(Tracee& thread, Seat& seat) {
  FileUse use = named(thread, seat, kArg, FileUse::kNever);
  use.note_look();
  use.note(thread, "ensure");
  use.note(Snapshots::kMake);
  if (perform_on(thread, kArg, use.to_make(thread.call.number == SYS_mkdirat)) == 0) use.settle();
}

void remove_entry(Tracee& thread, Seat& seat) {
  FileUse use = named(thread, seat, 1, FileUse::kNever);
  use.note_look();
  use.note(thread, "remove");
  use.require_there();
  const bool is_rmdir = (thread.call.args[2] & AT_REMOVEDIR) != 0;
  if (use.ends_in_dot()) throw Errno{is_rmdir ? EINVAL : EISDIR};
  use.note(Snapshots::kRemove);
  if (is_rmdir) use.note_listing();
  const std::string path = use.to_take();
  if (is_rmdir) use.show_if_not_empty();
  if (perform_on(thread, 1, path) == 0) use.settle();
}

// The two are then as if on different file systems, and most programs go on to copy.
void require_same_side(const FileUse& from, const FileUse& to, Seat& seat) {
  if (from.is_private() == to.is_private()) return;
  seat->enclosure->deny(fmt::format(
      "It could not rename or link {} to {}, since only one of them is writable. Give --writable a "
      "folder that holds both.",
      from.place().path, to.place().path));
  throw Errno{EXDEV};
}

void rename_entry(Tracee& thread, Seat& seat) {
  const uint64_t flags = thread.call.number == SYS_renameat2 ? thread.call.args[4] : 0;
  if ((flags & ~(RENAME_NOREPLACE | RENAME_EXCHANGE)) != 0) throw Errno{EINVAL};
  const bool swaps = (flags & RENAME_EXCHANGE) != 0;
  FileUse from = named(thread, seat, 1, FileUse::kNever);
  FileUse to = named(thread, seat, 3, FileUse::kNever);
  from.note_look();
  to.note_look(flags == 0 && !S_ISDIR(from.place().type) && !S_ISDIR(to.place().type));
  from.require_way();
  to.require_way();
  if (from.ends_in_dot()) throw Errno{EBUSY};
  if (to.ends_in_dot()) throw Errno{(flags & RENAME_NOREPLACE) != 0 ? EEXIST : EBUSY};
  if (swaps && to.place().type == 0) throw Errno{ENOENT};
  from.require_there();
  require_same_side(from, to, seat);
  to.note(thread, "replace");
  from.note(thread, "remove");
  to.note(Snapshots::kRename);
  to.note_listing();
  const bool is_private = from.is_private();
  thread.call.args[1] = thread.lend(from.to_take());
  const std::string target = to.to_take();
  const std::string& a = from.place().source;
  const std::string& b = to.place().source;
  if (flags == 0) to.show_if_not_empty();
  if (!is_private && !seat->containment->is_ours(a)) {
    seat->containment->real_changes().will_move(a, b, seat->run);
    if (swaps) seat->containment->real_changes().will_move(b, a, seat->run);
  }
  if (perform_on(thread, 3, target) == 0 && is_private)
    seat->disk->renamed(from.place().path, to.place().path, swaps);
}

void link_entry(Tracee& thread, Seat& seat) {
  uint64_t& flags = thread.call.args[4];
  const bool is_open = is_about_descriptor(thread, flags);
  if (is_open) flags = AT_SYMLINK_FOLLOW;
  FileUse from(
      thread, *seat, thread.descriptor(0),
      is_open ? thread.link_to(thread.descriptor(0)) : thread.read_path(thread.call.args[1]),
      (flags & AT_SYMLINK_FOLLOW) != 0 ? FileUse::kAlways : FileUse::kBeforeSlash);
  FileUse to = named(thread, seat, 3, FileUse::kNever);
  from.note_look();
  to.note_look();
  from.require_there();
  to.note(Snapshots::kMake);
  const std::string target = to.to_make();
  if (S_ISDIR(from.place().type)) throw Errno{to.ends_in_slash() ? ENOENT : EPERM};
  const bool has_name = from.place().state != Place::kNameless;
  if (has_name) require_same_side(from, to, seat);
  thread.call.args[1] = thread.lend(from.to_take());
  if (perform_on(thread, 3, target) != 0) return;
  if (has_name && to.is_private()) seat->disk->linked(from.place().path, to.place().path);
  to.settle();
}

template <int kNumber, void (*kHandle)(Tracee&, Seat&)>
void both_from_here(Tracee& thread, Seat& seat) {
  thread.call = {kNumber, {kHere, thread.call.args[0], kHere, thread.call.args[1]}};
  kHandle(thread, seat);
}

}  // namespace

std::vector<Trap> name_traps() {
  return {
      {SYS_mkdirat, make_entry<1>},
      {SYS_mknodat, make_entry<1>},
      {SYS_symlinkat, make_entry<2>},
      {SYS_linkat, link_entry},
      {SYS_unlinkat, remove_entry},
      {SYS_renameat, rename_entry},
      {SYS_renameat2, rename_entry},
#if defined(__x86_64__)
      {SYS_mkdir, from_here<SYS_mkdirat, make_entry<1>, 2>},
      {SYS_mknod, from_here<SYS_mknodat, make_entry<1>, 3>},
      {SYS_symlink,
       [](Tracee& thread, Seat& seat) {
         thread.call = {SYS_symlinkat, {thread.call.args[0], kHere, thread.call.args[1]}};
         make_entry<2>(thread, seat);
       }},
      {SYS_link, both_from_here<SYS_linkat, link_entry>},
      {SYS_unlink, from_here<SYS_unlinkat, remove_entry, 1>},
      {SYS_rmdir, from_here<SYS_unlinkat, remove_entry, 1, AT_REMOVEDIR>},
      {SYS_rename, both_from_here<SYS_renameat, rename_entry>},
#endif
  };
}

}  // namespace rankcheck::harness
