#include <fcntl.h>
#include <rankcheck/harness/containment/files.h>
#include <rankcheck/harness/process/peer.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/xattr.h>

#include <atomic>
#include <climits>
#include <fstream>

namespace rankcheck::harness {
namespace {

// FICLONE. Its header cannot be included beside the C library's own.
constexpr unsigned long kShareBlocks = _IOW(0x94, 9, int);
constexpr off_t kCopyStep = 64 << 20;

std::atomic<int> copies_under_way = 0;

void copy_data(int from, int to) {
  const off_t size = ::lseek(from, 0, SEEK_END);
  require_done(::ftruncate(to, size));
  for (off_t at = 0; (at = ::lseek(from, at, SEEK_DATA)) >= 0;) {
    if (is_interrupted()) throw std::system_error(EINTR, std::generic_category());
    const off_t length = std::min(::lseek(from, at, SEEK_HOLE) - at, kCopyStep);
    require_done(::lseek(to, at, SEEK_SET));
    const ssize_t sent = ::sendfile(to, from, &at, length);
    require_done(sent);
    if (sent == 0) return;
  }
  if (errno != ENXIO) require_done(-1);
}

// As far as the other file system takes them.
void copy_attributes(const std::string& from, const std::string& to) {
  std::string names(std::max<ssize_t>(0, ::llistxattr(from.c_str(), nullptr, 0)), '\0');
  if (names.empty() || ::llistxattr(from.c_str(), names.data(), names.size()) < 0) return;
  std::vector<char> value(XATTR_SIZE_MAX);
  for (size_t at = 0; at < names.size(); at = names.find('\0', at) + 1) {
    const ssize_t size = ::lgetxattr(from.c_str(), &names[at], value.data(), value.size());
    if (size >= 0) ::lsetxattr(to.c_str(), &names[at], value.data(), size, 0);
  }
}

}  // namespace

bool is_inside(std::string_view path, std::string_view folder) {
  return path.starts_with(folder) &&
         (path.size() == folder.size() || path[folder.size()] == '/' || folder == "/");
}

std::string parent_of(const std::string& path) {
  return path.substr(0, std::max<size_t>(1, path.rfind('/')));
}

std::string last_name(const std::string& path) { return path.substr(path.rfind('/') + 1); }

std::string child_of(const std::string& folder, std::string_view name) {
  return (folder == "/" ? "" : folder) + '/' + std::string(name);
}

struct stat status_of(const std::string& path) {
  struct stat status = {};
  ::lstat(path.c_str(), &status);
  return status;
}

std::string target_of(const std::string& link) {
  char target[PATH_MAX];
  const ssize_t length = ::readlink(link.c_str(), target, sizeof target);
  return {target, static_cast<size_t>(std::max<ssize_t>(0, length))};
}

bool leads_to_a_name(const std::string& link) {
  const std::string target = target_of(link);
  struct stat status = {};
  // Neither sign will do alone: a file may be named so, and some file systems count no links.
  const bool is_removed =
      target.ends_with(" (deleted)") && ::stat(link.c_str(), &status) == 0 && status.st_nlink == 0;
  return target.starts_with('/') && !is_removed;
}

pid_t process_of(const std::string& path) {
  return path.starts_with("/proc/") ? static_cast<pid_t>(std::strtol(&path[6], nullptr, 10)) : 0;
}

int64_t number_in_proc(const std::string& file, std::string_view key) {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(key) && line[key.size()] == ':')
      return std::stoll(line.substr(key.size() + 1));
  }
  return -1;
}

void require_done(int64_t result) {
  if (result < 0) throw std::system_error(errno, std::generic_category());
}

void make_stand_in(const std::string& original, const std::string& path) {
  struct stat status = {};
  require_done(::lstat(original.c_str(), &status));
  const mode_t type = status.st_mode & S_IFMT;
  require_done(type == S_IFLNK ? ::symlink(target_of(original).c_str(), path.c_str())
               : type == S_IFDIR
                   ? ::mkdir(path.c_str(), S_IRWXU)
                   : Descriptor(::open(path.c_str(), O_CREAT | O_EXCL, S_IRWXU)).get());
  copy_attributes(original, path);
  // Only root can give it to another user, and only a member to another group.
  std::ignore = ::lchown(path.c_str(), -1, status.st_gid);
  const bool has_same_owner = ::lchown(path.c_str(), status.st_uid, -1) == 0;
  mode_t mode = status.st_mode & ALLPERMS;
  if (!has_same_owner) {
    mode &= ~S_IRWXU;
    for (const int right : {R_OK, W_OK, X_OK})
      mode |= ::access(original.c_str(), right) == 0 ? right << 6 : 0;
  }
  if (type != S_IFLNK) require_done(::chmod(path.c_str(), mode));
  copy_times(status, path);
}

void copy_times(const struct stat& from, const std::string& path) {
  const timespec times[] = {from.st_atim, from.st_mtim};
  require_done(::utimensat(AT_FDCWD, path.c_str(), times, AT_SYMLINK_NOFOLLOW));
}

void copy_content(const std::string& from, const std::string& to) {
  ++copies_under_way;
  const std::shared_ptr<void> done(nullptr, [](void*) { --copies_under_way; });
  const struct stat status = status_of(to);
  const Unlocked unlocked(to);
  const Descriptor source(::open(from.c_str(), O_RDONLY | O_CLOEXEC));
  require_done(source.get());
  const Descriptor target(::open(to.c_str(), O_WRONLY | O_NOFOLLOW | O_CLOEXEC));
  require_done(target.get());
  if (::ioctl(target.get(), kShareBlocks, source.get()) != 0) copy_data(source.get(), target.get());
  copy_times(status, to);
}

bool is_copying() { return copies_under_way > 0; }

Unlocked::Unlocked(std::string path) : path_(std::move(path)), mode_(status_of(path_).st_mode) {
  if (~mode_ & S_IRWXU) ::chmod(path_.c_str(), mode_ | S_IRWXU);
}

Unlocked::~Unlocked() {
  if (~mode_ & S_IRWXU) ::chmod(path_.c_str(), mode_);
}

}  // namespace rankcheck::harness
