#include <fmt/format.h>
#include <rankcheck/harness/data/error.h>
#include <rankcheck/harness/process/limits.h>
#include <unistd.h>
#include <algorithm>
#include <charconv>
#include <cstdlib>

#include <algorithm>
#include <fstream>
#include <string>

namespace rankcheck::harness {
namespace {

constexpr const char* kVariable = "RANKCHECK_MEMORY_MIB";

int64_t total_memory() {
  const int64_t total = ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
  int64_t allowed = 0;
  return std::ifstream("/sys/fs/cgroup/memory.max") >> allowed ? std::min(total, allowed) : total;
}

int64_t bytes_under(std::string_view label, const std::string& path) {
  std::ifstream file(path);
  for (std::string word; file >> word && word != label;) {
  }
  int64_t kibibytes = 0;
  file >> kibibytes;
  return kibibytes << 10;
}

}  // namespace

std::optional<int64_t> number_from_environment(const char* name) {
  const char* variable = std::getenv(name);
  const std::string_view setting = variable != nullptr ? variable : "";
  if (setting.empty()) return std::nullopt;
  int64_t number = 0;
  const auto [end, error] = std::from_chars(setting.begin(), setting.end(), number);
  if (error != std::errc() || end != setting.end() || number < 1) {
    throw UsageError(
        fmt::format("{} must be a whole number from 1 up, not '{}'", name, excerpt(setting)));
  }
  return std::min<int64_t>(number, INT32_MAX);
}

int64_t resident_bytes(pid_t pid) {
  int64_t mapped = 0;
  int64_t resident = 0;
  std::ifstream("/proc/" + std::to_string(pid) + "/statm") >> mapped >> resident;
  return resident * ::sysconf(_SC_PAGESIZE);
}

int64_t peak_bytes(pid_t pid) {
  return bytes_under("VmHWM:", "/proc/" + std::to_string(pid) + "/status");
}

int64_t private_bytes(pid_t pid) {
  return bytes_under("Private_Dirty:", "/proc/" + std::to_string(pid) + "/smaps_rollup");
}

int64_t memory_limit(int64_t world, int64_t groups) {
  if (const auto mebibytes = number_from_environment(kVariable)) return *mebibytes << 20;
  return std::min((2048 + 256 * world) << 20, total_memory() / 2 / groups);
}

int64_t launch_memory_limit() {
  if (number_from_environment(kVariable)) return memory_limit(1);
  return std::min(bytes_under("MemAvailable:", "/proc/meminfo"), total_memory()) / 10 * 9;
}

}  // namespace rankcheck::harness
