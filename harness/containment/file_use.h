// Internal. One path that a call names: where it leads, and where a change to it must go.
#pragma once

#include <rankcheck/harness/containment/snapshots.h>
#include <rankcheck/harness/containment/traps.h>

namespace rankcheck::harness {

// Its functions throw Errno where the kernel would have failed the call.
class FileUse {
 public:
  enum Follows {
    kAlways,
    kBeforeSlash,  // "link/" leads on, as for lstat
    kNever,        // as for the calls that make or remove an entry
  };

  // `path` is relative to the descriptor `folder`.
  FileUse(const Tracee& thread, View& view, int folder, const std::string& path, Follows follows);

  const Place& place() const { return place_; }
  bool ends_in_slash() const { return place_.ends_in_slash; }
  // As in "folder/.", which names no entry that could be removed.
  bool ends_in_dot() const { return ends_in_dot_; }
  // Throws if a folder on the way is missing; and if the file itself is.
  void require_way() const;
  void require_there() const;
  // For a private change.
  void require_right_to_write() const;

  // The call's result depends on what is there now. With `only_folder`, it does not depend on the
  // file itself, which is about to be replaced or appended to.
  void note_look(bool only_folder = false) const;

  // For the rank's journal, if it has one.
  void note(const Tracee& thread, std::string_view use) const;
  // For its snapshots, if it takes any.
  void note(Snapshots::Deed deed) const;
  void note_listing() const;

  // Whether a change goes to the mirror, and not to the real file.
  bool is_private(bool makes_folder = false) const;

  // Whether the run is likely to change this file while it has it open.
  bool needs_copy_to_read() const;

  // Each readies a change, and returns the path that the call must be given.
  std::string to_look() const { return with_slash(place_.source); }
  // For a file that is then kept open, and that the run may go on to change.
  std::string to_read();
  enum Keeps { kContent, kNothing };
  std::string to_write(Keeps keeps);
  std::string to_change_status(bool needs_owner = false);
  std::string to_make(bool makes_folder = false);
  // To rename, link or remove the entry, or to put another in its place.
  std::string to_take();
  // After the entry was made or removed.
  void settle();

  // After to_take(), for a call that fails on a folder that is not empty. The kernel sees only the
  // mirror, so this puts one of the entries there.
  void show_if_not_empty();

  // For a write that has an effect beyond any file. Returns only if the user has allowed it.
  void require_allowed(const std::string& what) const;

 private:
  std::string with_slash(const std::string& path) const;
  bool is_the_kernels() const;
  void before_copy_is_written() const;
  std::string ready(bool is_private, bool replaces_all,
                    const std::function<std::string()>& privately);

  View& view_;
  Place place_;
  bool ends_in_dot_;
  bool was_private_ = false;
};

}  // namespace rankcheck::harness
