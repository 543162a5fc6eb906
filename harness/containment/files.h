// Internal. Small things that containment does with paths and real files. Paths here are absolute,
// and have no "." or "..". What fails throws std::system_error.
#pragma once

#include <sys/stat.h>

#include <string>
#include <string_view>

namespace rankcheck::harness {

// From this size on, it pays to take trouble that a file is not copied.
constexpr off_t kLargeFileBytes = 16 << 20;

// True for the folder itself too.
bool is_inside(std::string_view path, std::string_view folder);
std::string parent_of(const std::string& path);
std::string last_name(const std::string& path);
std::string child_of(const std::string& folder, std::string_view name);

// Of a link itself. All zero if there is no such file.
struct stat status_of(const std::string& path);
// Empty if it is no link.
std::string target_of(const std::string& link);

// Whether this link in /proc leads to a file that a path leads to too, unlike a pipe or a removed
// one.
bool leads_to_a_name(const std::string& link);
// Whose folder in /proc this path is in; 0 if it is in none.
pid_t process_of(const std::string& path);
// From the line "KEY: NUMBER" of a file in /proc; -1 if there is none.
int64_t number_in_proc(const std::string& file, std::string_view key);

// Throws for errno unless `result` is a system call's success.
void require_done(int64_t result);

// Makes an empty file, an empty folder or an equal link, to stand for `original`. Its owner may do
// with it what we may do with the original, which may be another user's.
void make_stand_in(const std::string& original, const std::string& path);
void copy_times(const struct stat& from, const std::string& path);
// Fills a stand-in. It shares blocks where the file system can, and keeps holes.
void copy_content(const std::string& from, const std::string& to);
// Whether any thread is in copy_content. A run that waits for that does not hang.
bool is_copying();

// Lets us write to a file or folder of our own whatever its mode, while this lives.
class Unlocked {
 public:
  explicit Unlocked(std::string path);
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked();

 private:
  std::string path_;
  mode_t mode_;
};

}  // namespace rankcheck::harness
