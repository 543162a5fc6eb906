// Internal. All the files of the machine, as one run sees them: the real ones, and its own changes.
//
// The changes live in a folder that mirrors the machine's tree, as far as it was touched. Before a
// call changes a real file's name or status, the disk takes that file over, which means that it
// puts an empty stand-in at its place in the mirror. The call then runs on the mirror, so the
// kernel decides its result as it would have. Content is copied only before it is written.
//
// A disk does no locking, and throws std::system_error if its folder fails it.
#pragma once

#include <rankcheck/harness/containment/files.h>
#include <rankcheck/harness/data/error.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>

namespace rankcheck::harness {

// Where a path leads.
struct Place {
  enum State {
    kReal,      // untouched; or absent, in a real folder
    kTaken,     // a stand-in, whose content is still the real one's
    kOwn,       // all in the mirror; or absent, where the real one is hidden
    kNameless,  // a pipe or a removed file, which a link in /proc leads to
  };

  std::string path;    // as the run sees it, with no link in it
  std::string source;  // where its content is
  State state = kReal;
  mode_t type = 0;             // S_IFREG and so on; zero if it is absent
  int error = 0;               // of a folder on the way to it
  bool ends_in_slash = false;  // the path itself, or the last link that it led through
  bool is_direct = true;       // the kernel, left alone with the path, would end at `source`
  uid_t owner = 0;             // really, whereas a stand-in belongs to us
  Names links;                 // that were followed
};

class Disk {
 public:
  // An entry of a folder. Its position stays the same while others come and go.
  struct Entry {
    std::string name;
    ino_t inode;
    unsigned char type;  // DT_REG and so on
    uint32_t position;
  };

  // The machine as it is. The mirror is a new folder in `home`, until the disk is destroyed.
  explicit Disk(std::string home);
  // `other` as it stands. Neither sees what is done to the other later, unless they share. The
  // large files of `other` are then like real ones to this disk, and `other` must outlive it.
  enum Sharing { kSharesNothing, kSharesLargeFiles };
  // It gives a stand-in the content of one of the files of `other`.
  using Fill = std::function<void(const std::string& from, const std::string& to)>;
  Disk(const Disk& other, Sharing sharing = kSharesNothing, const Fill& fill = copy_content);
  Disk& operator=(const Disk&) = delete;
  ~Disk();

  // `path` is absolute. `thread` is who /proc/self means.
  Place find(std::string_view path, bool follows_last_link, pid_t thread = 0) const;
  // What the run calls a file that the kernel calls `source`.
  std::string shown(const std::string& source) const;
  bool is_in_a_mirror(const std::string& source) const { return is_inside(source, home_); }
  // The paths that may differ from the real ones.
  Names touched() const;
  int64_t free_bytes() const;
  // The real folder's status, with the times and the mode that the run has given it.
  struct stat status_of_taken_folder(const Place& folder) const;
  // Gives a taken folder's entries from `position` on, until `take` returns false.
  void list(const Place& folder, uint32_t position, const std::function<bool(const Entry&)>& take);

  // These take a Place's path, and return the one in the mirror. After take(), the entry may be
  // made, renamed or removed there. After own(), a file may be written too.
  std::string take(const std::string& path);
  std::string own(const std::string& path, bool keeps_content = true);

  // One of these must follow a call that has changed the mirror's entries.
  void made_or_removed(const std::string& path);
  void renamed(const std::string& from, const std::string& to, bool were_swapped);
  void linked(const std::string& from, const std::string& to);

  // Shows the real file `source` at `path`, in a folder that exists; or nothing, if it is empty.
  void put(const std::string& path, const std::string& source);

  // How often it has been readied for a change, or has copied a file that could be changed unseen.
  int64_t changes() const { return changes_; }

 private:
  struct Node;
  struct Child {
    std::shared_ptr<Node> node;  // null if it was removed; hard links share one
    bool hides = false;          // a real entry of that name
    uint32_t position = 0;
  };
  struct Node {
    mode_t type;
    std::string origin;  // the real file that it stands for; empty for a new one
    bool is_own;         // its content is in the mirror
    uid_t owner;
    mode_t mode_when_taken = 0;
    std::map<std::string, Child, std::less<>> children;
    std::vector<Entry> real_entries;  // as of the last listing's start
  };
  struct Step;
  using Copies = std::map<const Node*, std::pair<std::shared_ptr<Node>, std::string>>;

  std::string mirrored(const std::string& path) const { return root_ + path; }
  std::string shown_if_mirrored(std::string_view path, Place& place) const;
  Step step_into(const Step& folder, std::string_view name) const;
  const Child* child_at(const std::string& path) const;
  std::string path_with_origin(const Node& folder, const std::string& origin) const;
  std::shared_ptr<Node> node_at(const std::string& path) const;
  std::shared_ptr<Node> stand_in(const std::string& path, const std::string& origin);
  void place_stand_in(const std::string& path, const std::string& source);
  void set(const std::string& path, std::shared_ptr<Node> node);
  std::shared_ptr<Node> copy_of(const Disk& other, const Node& node, const std::string& path,
                                Sharing sharing, const Fill& fill, Copies& copies);

  std::string home_;
  std::string root_;
  std::shared_ptr<Node> top_;
  std::map<std::string, std::string> moved_;  // real folders, and where the run has them now
  uint32_t next_position_;
  int64_t changes_ = 0;
};

}  // namespace rankcheck::harness
