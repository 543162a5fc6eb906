#include <fcntl.h>
#include <fmt/format.h>
#include <rankcheck/harness/containment/files.h>
#include <rankcheck/harness/containment/journal.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>

namespace rankcheck::harness {
namespace {

bool is_in_any(const std::string& path, std::initializer_list<const char*> folders) {
  return std::ranges::any_of(folders, [&](const char* each) { return is_inside(path, each); });
}

// Imports read thousands of files, and no run writes those.
bool is_code(const std::string& path) {
  return path.ends_with(".py") || path.ends_with(".pyc") || path.ends_with(".so") ||
         path.find(".so.") != std::string::npos || path.find("-packages/") != std::string::npos ||
         is_in_any(path, {"/usr/lib", "/usr/share", "/etc"});
}

}  // namespace

Journal::Journal(const std::string& path)
    : file_(::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600)) {
  require_done(file_.get());
}

void Journal::note(pid_t thread, std::string_view use, const Place& place) const {
  const bool reads = use == "read";
  if (!place.path.starts_with('/') || is_in_any(place.path, {"/dev", "/proc", "/sys"}) ||
      (reads && (S_ISDIR(place.type) || is_code(place.path))))
    return;
  const bool exists = place.error == 0 && place.type != 0;
  const bool fails = place.error != 0 || (!exists && (reads || use == "remove"));
  const std::chrono::duration<double> now = std::chrono::steady_clock::now().time_since_epoch();
  std::string entry =
      fmt::format("{} {} {} {:d} {} {}", thread, use, exists ? status_of(place.source).st_size : -1,
                  fails, now.count(), place.path);
  std::ignore = ::write(file_.get(), entry.c_str(), entry.size() + 1);
}

}  // namespace rankcheck::harness
