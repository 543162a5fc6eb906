#include <execinfo.h>
#include <fmt/format.h>
#include <link.h>
#include <rankcheck/harness/process/peer.h>
#include <rankcheck/native/rank/source_line.h>
#include <unistd.h>

#include <charconv>
#include <csignal>
#include <filesystem>
#include <map>
#include <memory>
#include <sstream>
#include <vector>

namespace rankcheck::native {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStackMark = "rankcheck-stack";
constexpr int kMaxFrames = 64;

// Where an address lies in the program's own file; none for an address in a library.
std::optional<uintptr_t> offset_in_program(uintptr_t address) {
  dl_phdr_info program{};
  ::dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* out) {
        *static_cast<dl_phdr_info*>(out) = *info;
        return 1;  // The program comes first.
      },
      &program);
  const uintptr_t offset = address - program.dlpi_addr;
  for (int i = 0; i < program.dlpi_phnum; ++i) {
    const auto& segment = program.dlpi_phdr[i];
    if (segment.p_type == PT_LOAD && offset - segment.p_vaddr < segment.p_memsz) return offset;
  }
  return std::nullopt;
}

bool is_subjects(const std::string& file) {
  const fs::path root = fs::path(__FILE__).parent_path().parent_path().parent_path();
  const auto is_in = [&](const char* folder) { return file.starts_with((root / folder).string()); };
  return file.starts_with('/') && file.find("/include/") == std::string::npos &&
         file.find(":?") == std::string::npos && !is_in("harness/") && !is_in("native/rank/");
}

std::string resolve(const std::vector<uintptr_t>& frames) {
  std::string command = fmt::format("addr2line -i -e /proc/{}/exe 2>/dev/null 0", ::getpid());
  for (const uintptr_t frame : frames) {
    // A frame holds the address after its call.
    if (const auto offset = offset_in_program(frame)) command += fmt::format(" {:#x}", *offset - 1);
  }
  static std::map<std::string, std::string> known;
  const auto [entry, is_new] = known.try_emplace(command);
  if (!is_new) return entry->second;
  // NOLINTNEXTLINE(bugprone-command-processor): the command holds only numbers of our own.
  const std::unique_ptr<FILE, int (*)(FILE*)> lines(::popen(command.c_str(), "r"), ::pclose);
  for (char text[4096]; lines && std::fgets(text, sizeof text, lines.get()) != nullptr;) {
    std::string line = text;
    line.erase(std::min(line.find(" (discriminator"), line.find('\n')));
    if (!is_subjects(line)) continue;
    const std::string relative = fs::path(line).lexically_proximate(fs::current_path());
    return entry->second = relative.starts_with("..") ? line : relative;
  }
  return "";
}

void print_stack(int signal) {
  void* frames[kMaxFrames];
  char text[kMaxFrames * 17 + 32] = "\n";
  char* end = text + 1 + kStackMark.copy(text + 1, kStackMark.size());
  for (int i = 0, count = ::backtrace(frames, kMaxFrames); i < count; ++i) {
    *end++ = ' ';
    end = std::to_chars(end, end + 16, reinterpret_cast<uintptr_t>(frames[i]), 16).ptr;
  }
  *end++ = '\n';
  std::ignore = ::write(STDERR_FILENO, text, end - text);
  if (signal != harness::stack_signal()) ::raise(signal);
}

}  // namespace

std::string source_line_here() {
  void* frames[kMaxFrames];
  std::vector<uintptr_t> addresses;
  for (int i = 0, count = ::backtrace(frames, kMaxFrames); i < count; ++i) {
    addresses.push_back(reinterpret_cast<uintptr_t>(frames[i]));
  }
  return resolve(addresses);
}

void print_stack_on_signals() {
  void* frame = nullptr;
  ::backtrace(&frame, 1);  // The first call loads a library, which a signal handler must not.
  for (const int signal : {harness::stack_signal(), SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) {
    struct sigaction action = {};
    action.sa_handler = print_stack;
    action.sa_flags = signal == harness::stack_signal() ? SA_RESTART : SA_RESETHAND;
    ::sigaction(signal, &action, nullptr);
  }
}

std::string source_line_in(const std::string& output) {
  const size_t start = output.rfind(kStackMark);
  if (start == std::string::npos) return "";
  std::istringstream words(output.substr(start + kStackMark.size()));
  std::vector<uintptr_t> frames;
  for (uintptr_t frame = 0; words >> std::hex >> frame;) frames.push_back(frame);
  return resolve(frames);
}

}  // namespace rankcheck::native
