// Internal. What the handlers of calls that name a file share.
//
// Most such calls have an older form with no folder. That is turned into the newer one, so a
// handler finds a folder's descriptor before each path.
#pragma once

#include <fcntl.h>
#include <rankcheck/harness/containment/file_use.h>

#include <algorithm>

namespace rankcheck::harness {

constexpr auto kHere = static_cast<uint64_t>(AT_FDCWD);

using Follows = FileUse::Follows;

inline Follows follows_by(uint64_t flags) {
  return (flags & AT_SYMLINK_NOFOLLOW) != 0 ? FileUse::kBeforeSlash : FileUse::kAlways;
}

// The path in argument `arg`. With `has_folder`, the argument before is its folder.
inline FileUse named(Tracee& thread, Seat& seat, int arg, Follows follows, bool has_folder = true) {
  return {thread, *seat, has_folder ? thread.descriptor(arg - 1) : AT_FDCWD,
          thread.read_path(thread.call.args[arg]), follows};
}

inline int64_t perform_on(Tracee& thread, int arg, const std::string& path) {
  thread.call.args[arg] = thread.lend(path);
  return thread.perform();
}

// With no path, such a call is about its descriptor.
inline bool is_about_descriptor(const Tracee& thread, uint64_t flags) {
  const uint64_t path = thread.call.args[1];
  return (flags & AT_EMPTY_PATH) != 0 && (path == 0 || thread.read_path(path).empty());
}

// Runs a call that changes nothing. 0 if the kernel can be left to it.
inline int64_t look_at(const FileUse& use, Tracee& thread, int arg) {
  use.note_look();
  if (use.place().is_direct) return 0;
  use.require_there();
  return perform_on(thread, arg, use.to_look());
}

// An older call, as the newer one `kNumber` with the flags `kFlags` after its `kCount` arguments.
template <int kNumber, void (*kHandle)(Tracee&, Seat&), int kCount, int kFlags = 0>
void from_here(Tracee& thread, Seat& seat) {
  auto& args = thread.call.args;
  std::shift_right(args.begin(), args.end(), 1);
  args[0] = kHere;
  args[kCount + 1] = kFlags;
  thread.call.number = kNumber;
  kHandle(thread, seat);
}

}  // namespace rankcheck::harness
