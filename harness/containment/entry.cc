#include <fmt/format.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <rankcheck/harness/containment/entry.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cstring>
#include <fstream>

namespace rankcheck::harness {
namespace {

// Empty outside containment.
std::string folder_at_entry;

}  // namespace

void enter_containment(const Json& invitation) {
  std::ofstream(invitation.at("ask").get<std::string>()) << ::getpid() << '\n';
  std::string answer;
  std::getline(std::ifstream(invitation.at("answer").get<std::string>()), answer);
  if (answer == "untraced") return;
  if (answer != "traced")
    throw UsageError(answer.empty() ? "its tracer cannot be reached" : answer);
  std::vector<uint8_t> filter = invitation.at("filter").get_binary();
  const sock_fprog program{static_cast<uint16_t>(filter.size() / sizeof(sock_filter)),
                           reinterpret_cast<sock_filter*>(filter.data())};
  if (::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) {
    throw UsageError(
        fmt::format("this system refuses a seccomp filter ({})", std::strerror(errno)));
  }
  ::setenv("TMPDIR", invitation.at("tmp").get<std::string>().c_str(), 1);
  folder_at_entry = std::filesystem::current_path();
}

void begin_next_run() {
  if (folder_at_entry.empty()) return;
  ::prctl(kNextRunRequest, 0, 0, 0, 0);
  // The last run may have moved to a folder that has gone with its disk.
  std::filesystem::current_path(folder_at_entry);
}

}  // namespace rankcheck::harness
