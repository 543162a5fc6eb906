#include <fcntl.h>
#include <fmt/format.h>
#include <rankcheck/harness/data/descriptor.h>
#include <rankcheck/harness/data/error.h>
#include <rankcheck/harness/data/file.h>
#include <unistd.h>

#include <cstring>

namespace rankcheck::harness {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse_file(std::string_view verb, const fs::path& path, int error = errno) {
  throw UsageError(fmt::format("cannot {} {}: {}", verb, path.string(), std::strerror(error)));
}

bool write_all(const Descriptor& file, std::string_view content) {
  while (file && !content.empty()) {
    const ssize_t written = ::write(file.get(), content.data(), content.size());
    if (written < 0 && errno != EINTR) return false;
    content.remove_prefix(std::max<ssize_t>(written, 0));
  }
  return static_cast<bool>(file);
}

}  // namespace

std::string read_file(const fs::path& path, size_t max_bytes) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) refuse_file("read", path);
  std::error_code no_size;
  const uintmax_t size = fs::file_size(path, no_size);
  std::string content;
  for (char block[1 << 16];;) {
    if (content.size() > max_bytes || (!no_size && size > max_bytes)) {
      throw UsageError(
          fmt::format("{} is larger than the limit of {} MiB", path.string(), max_bytes >> 20));
    }
    const ssize_t count = ::read(file.get(), block, sizeof block);
    if (count < 0) refuse_file("read", path);
    if (count == 0) return content;
    content.append(block, count);
  }
}

void write_file(const fs::path& path, std::string_view content) {
  std::error_code ignored;
  // Renaming over /dev/stdout or a pipe would replace it.
  if (fs::is_other(path, ignored) || path.string().starts_with("/dev/std")) {
    if (!write_all(Descriptor(::open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC)), content)) {
      refuse_file("write", path);
    }
    return;
  }
  const fs::path target = fs::is_symlink(path, ignored) ? fs::weakly_canonical(path) : path;
  fs::create_directories(target.parent_path(), ignored);
  const std::string draft = fmt::format("{}.{}.tmp", target.string(), ::getpid());
  const Descriptor file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (file && fs::exists(target, ignored)) {
    fs::permissions(draft, fs::status(target, ignored).permissions(), ignored);
  }
  if (!write_all(file, content) || ::rename(draft.c_str(), target.c_str()) != 0) {
    const int error = errno;
    ::unlink(draft.c_str());
    refuse_file("write", path, error);
  }
}

void remove_tree(const fs::path& path) {
  std::error_code error;
  fs::remove_all(path, error);
  if (!error || !fs::is_directory(fs::symlink_status(path, error))) return;
  fs::permissions(path, fs::perms::owner_all, error);
  for (fs::directory_iterator entry(path, error); !error && entry != end(entry);
       entry.increment(error))
    remove_tree(entry->path());
  fs::remove(path, error);
}

}  // namespace rankcheck::harness
