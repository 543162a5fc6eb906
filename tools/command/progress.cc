#include <fmt/format.h>
#include <rankcheck/harness/data/text.h>
#include <rankcheck/tools/command/progress.h>

namespace rankcheck::tools {
namespace {

constexpr std::chrono::seconds kLineEvery(5);
constexpr size_t kColumns = 76;

}  // namespace

bool is_terminal(int fd) {
  const char* term = std::getenv("TERM");
  return ::isatty(fd) != 0 && (term == nullptr || std::string_view(term) != "dumb");
}

ProgressLine::ProgressLine(bool is_slow) : is_on_terminal_(is_terminal(STDERR_FILENO)) {
  if (is_slow && !is_on_terminal_) writer_ = std::thread(&ProgressLine::write_now_and_then, this);
}

ProgressLine::~ProgressLine() {
  if (is_on_terminal_) std::fputs("\r\x1b[K", stderr);
  if (!writer_.joinable()) return;
  {
    const std::scoped_lock lock(mutex_);
    has_ended_ = true;
  }
  ended_.notify_one();
  writer_.join();
}

void ProgressLine::show(const std::string& text) {
  if (writer_.joinable()) {
    const std::scoped_lock lock(mutex_);
    text_ = harness::printable(harness::excerpt(text));
  }
  if (!is_on_terminal_ || (text.starts_with("case") && harness::Clock::now() < next_)) return;
  next_ = harness::after(0.1);
  fmt::print(stderr, "\r\x1b[K{}", harness::printable(harness::excerpt(text, kColumns)));
}

void ProgressLine::tell_of_fault(const std::string& brief) const {
  fmt::print(stderr, "{}found {}\n", is_on_terminal_ ? "\r\x1b[K" : "", harness::printable(brief));
}

void ProgressLine::write_now_and_then() {
  const auto start = harness::Clock::now();
  std::unique_lock lock(mutex_);
  while (!ended_.wait_for(lock, kLineEvery, [&] { return has_ended_; })) {
    const std::string line = fmt::format("{:.0f} s: {}\n", harness::seconds_since(start), text_);
    std::ignore = ::write(STDERR_FILENO, line.data(), line.size());
  }
}

}  // namespace rankcheck::tools
