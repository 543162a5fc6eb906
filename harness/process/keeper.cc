#include <fcntl.h>
#include <fmt/format.h>
#include <rankcheck/harness/data/file.h>
#include <rankcheck/harness/process/keeper.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <fstream>

namespace rankcheck::harness {
namespace {

namespace fs = std::filesystem;

void close_from(int first) {
  std::vector<int> open;
  for (const auto& entry : fs::directory_iterator("/proc/self/fd")) {
    open.push_back(std::stoi(entry.path().filename()));
  }
  for (const int fd : open) {
    if (fd >= first) ::close(fd);
  }
}

void kill_children() {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator("/proc", ignored)) {
    const auto pid = static_cast<pid_t>(std::strtol(entry.path().filename().c_str(), nullptr, 10));
    if (pid <= 0) continue;
    // "PID (NAME) STATE PARENT ...", where NAME may hold anything.
    char stat[128] = {};
    const Descriptor file(::open((entry.path() / "stat").c_str(), O_RDONLY));
    const char* name_end =
        ::read(file.get(), stat, sizeof stat - 1) > 0 ? std::strrchr(stat, ')') : nullptr;
    if (name_end != nullptr && std::strtol(name_end + 3, nullptr, 10) == ::getpid()) {
      ::kill(-pid, SIGKILL);
      ::kill(pid, SIGKILL);
    }
  }
}

// As a subreaper, the keeper inherits each orphan, so killing children until there are none
// reaches even those that left their process group.
[[noreturn]] void keep(int lifeline, const fs::path& scratch) {
  adopt_descriptors(lifeline, ::open("/dev/null", O_WRONLY));
  for (char byte = 0; ::read(kChannelFd, &byte, 1) < 0 && errno == EINTR;) {
  }
  while (::waitpid(-1, nullptr, WNOHANG) >= 0) {
    kill_children();
    ::usleep(5000);
  }
  remove_tree(scratch);
  ::_exit(0);
}

[[noreturn]] void start(const Peer::Ends& ends, const std::function<void()>& body,
                        const fs::path& scratch) {
  for (const int signal : {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGPIPE}) std::signal(signal, SIG_DFL);
  ::setpgid(0, 0);
  adopt_descriptors(ends.channel.get(), ends.output.get());
  ::setenv("TMPDIR", scratch.c_str(), 1);
  const rlimit no_core{0, 0};
  ::setrlimit(RLIMIT_CORE, &no_core);
  try {
    body();
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
  }
  ::_exit(1);
}

// Each rank costs the harness three descriptors.
void raise_descriptor_limit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::max(limit.rlim_cur, std::min<rlim_t>(limit.rlim_max, 8192));
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

void adopt_descriptors(int channel, int output, int answers) {
  // Moved out of the way first, in case they are among the low numbers.
  channel = ::fcntl(channel, F_DUPFD, kAnswersFd + 1);
  output = ::fcntl(output, F_DUPFD, kAnswersFd + 1);
  answers = ::fcntl(answers, F_DUPFD, kAnswersFd + 1);
  ::dup2(::open("/dev/null", O_RDONLY), STDIN_FILENO);
  ::dup2(output, STDOUT_FILENO);
  ::dup2(output, STDERR_FILENO);
  ::dup2(channel, kChannelFd);
  close_from(::dup2(answers, kAnswersFd) < 0 ? kAnswersFd : kAnswersFd + 1);
}

Keeper::Keeper(const Peer::Ends& ends, const std::function<void()>& body) {
  raise_descriptor_limit();
  auto [ours, theirs] = socket_pair();
  std::string scratch = fs::absolute(fs::temp_directory_path() / "rankcheck-XXXXXX");
  if (::mkdtemp(scratch.data()) == nullptr) {
    throw std::system_error(errno, std::generic_category(), "cannot make " + scratch);
  }
  scratch_ = scratch;
  std::fflush(nullptr);
  pid_ = ::fork();
  if (pid_ < 0) {
    const int error = errno;
    fs::remove(scratch_);
    throw std::system_error(error, std::generic_category(), "cannot start a process");
  }
  if (pid_ == 0) {
    ::setsid();  // out of reach of the terminal's Ctrl-C
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);
    ::prctl(PR_SET_NAME, "rankcheck-keep");
    for (const int signal : {SIGCHLD, SIGINT, SIGTERM, SIGHUP}) std::signal(signal, SIG_IGN);
    if (body && ::fork() == 0) start(ends, body, scratch_);
    keep(theirs.get(), scratch_);
  }
  lifeline_ = std::move(ours);
}

Keeper::~Keeper() {
  lifeline_.close();
  while (::waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

}  // namespace rankcheck::harness
