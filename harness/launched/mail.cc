#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <rankcheck/harness/launched/courier.h>
#include <rankcheck/harness/launched/mail.h>

namespace rankcheck::harness {
namespace {

constexpr int64_t kLongestPollMs = 200;
constexpr double kLongestGapSeconds = 0.5;

}  // namespace

Mail::Mail(const Launcher& launcher, double patience, double first_patience)
    : Mail(launcher, patience, first_patience, socket_pair()) {}

Mail::Mail(const Launcher& launcher, double patience, double first_patience,
           std::pair<Descriptor, Descriptor> sockets)
    : store_(fmt::format("the launcher's store at {}:{}", launcher.store_address,
                         launcher.store_port)),
      patience_(patience),
      first_patience_(first_patience),
      channel_(std::move(sockets.first)),
      courier_({std::move(sockets.second), Descriptor(::open("/dev/null", O_WRONLY | O_CLOEXEC))},
               [&] { serve_as_courier(launcher); }) {
  for (const int64_t rank : correspondents(launcher)) lines_[static_cast<int>(rank)];
}

void Mail::send(int to, const Json& message) {
  if (is_lost(to)) return;
  const std::string bytes = encode_message(message);
  channel_.post({{"type", "mail"}, {"to", to}}, "bytes",
                Json::binary({bytes.begin(), bytes.end()}));
  while (channel_.has_unsent() && !is_lost(to)) listen(after(1));
}

void Mail::sync() {
  synced_ = false;
  channel_.post({{"type", "sync"}});
  for (const auto deadline = after(5); !synced_ && !broken_ && Clock::now() < deadline;) {
    listen(deadline);
  }
}

std::optional<Letter> Mail::receive(Clock::time_point deadline) {
  while (letters_.empty()) {
    listen(deadline);
    if (letters_.empty() && Clock::now() >= deadline) return std::nullopt;
  }
  Letter letter = std::move(letters_.front());
  letters_.pop_front();
  return letter;
}

bool Mail::has_letter() {
  listen(Clock::now());
  return !letters_.empty();
}

// Waits briefly for the courier, and takes all that it has brought.
void Mail::listen(Clock::time_point deadline) {
  int64_t wait = std::clamp<int64_t>(
      std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count(), 0,
      kLongestPollMs);
  for (;; wait = 0) {
    const short events = channel_.has_unsent() ? POLLIN | POLLOUT : POLLIN;
    pollfd watched{broken_ ? -1 : channel_.fd(), events};
    if (::poll(&watched, 1, static_cast<int>(wait)) <= 0) break;
    if ((watched.revents & POLLOUT) != 0) channel_.flush();
    if ((watched.revents & ~POLLOUT) == 0) continue;
    const bool is_open = channel_.fill();
    while (const auto message = channel_.next()) take(*message);
    if (!is_open) break_off("the process that talks to it ended");
  }
  listened_ += std::min(seconds_since(last_look_), kLongestGapSeconds);
  last_look_ = Clock::now();
  drop_the_silent();
}

void Mail::take(const Json& message) {
  const Json& type = message.at("type");
  if (type == "connected") {
    prefix_ = message.at("prefix");
  } else if (type == "sync") {
    synced_ = true;
  } else if (type == "broken") {
    break_off(message.at("message"));
  } else if (const auto found = lines_.find(message.at("from").get<int>()); found != lines_.end()) {
    auto& [from, line] = *found;
    const auto& bytes = message.at("bytes").get_binary();
    line.heard = listened_;
    line.reader.feed({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
    while (auto whole = line.reader.next()) letters_.push_back({from, *std::move(whole)});
  }
}

void Mail::drop_the_silent() {
  if (prefix_.empty() && listened_ > first_patience_) {
    break_off(fmt::format("no answer within {} s", first_patience_));
  }
  std::erase_if(lines_, [&](const auto& entry) {
    const auto& [rank, line] = entry;
    if (listened_ <= (line.heard ? *line.heard + patience_ : first_patience_)) return false;
    const std::string why =
        line.heard ? fmt::format("rank {} was lost (silent for {} s)", rank, patience_)
                   : fmt::format("rank {} did not join within {} s", rank, first_patience_);
    letters_.push_back({rank, {{"type", "lost"}, {"message", why}}});
    return true;
  });
}

void Mail::break_off(const std::string& cause) {
  broken_ = true;
  const std::string why =
      fmt::format("{} {} ({})", store_, prefix_.empty() ? "cannot be used" : "was lost", cause);
  for (const auto& [rank, line] : std::exchange(lines_, {})) {
    letters_.push_back({rank, {{"type", "lost"}, {"message", why}}});
  }
}

}  // namespace rankcheck::harness
