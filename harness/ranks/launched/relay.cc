#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <rankcheck/harness/process/helper.h>
#include <rankcheck/harness/ranks/launched/relay.h>

namespace rankcheck::harness {
namespace {

constexpr int64_t kLongestListenMs = 200;
constexpr double kLongestGapSeconds = 0.5;

}  // namespace

Relay::Relay(const Launcher& launcher, const Names& command, double patience, double first_patience)
    : Relay(launcher, command, patience, first_patience, socket_pair()) {}

Relay::Relay(const Launcher& launcher, const Names& command, double patience, double first_patience,
             std::pair<Descriptor, Descriptor> sockets)
    : store_(fmt::format("the launcher's store at {}:{}", launcher.store_address,
                         launcher.store_port)),
      patience_(patience),
      first_patience_(first_patience),
      channel_(std::move(sockets.first)),
      keeper_({std::move(sockets.second), Descriptor(::open("/dev/null", O_WRONLY | O_CLOEXEC))},
              [&] { become(command); }) {
  // Rank 0 is in touch with every other rank, and those only with rank 0.
  Ints others;
  for (int rank = 0; rank < launcher.world; ++rank) {
    if ((rank == 0) == (launcher.rank == 0)) continue;
    others.push_back(rank);
    streams_[rank];
  }
  channel_.post({{"type", "connect"},
                 {"address", launcher.store_address},
                 {"port", launcher.store_port},
                 {"serves", launcher.rank == 0 && !launcher.serves_store},

                 {"rank", launcher.rank},
                 {"others", others}});
}

void Relay::send(int to, const Json& message) {
  if (is_lost(to)) return;
  const std::string bytes = encode_message(message);
  channel_.post(
      {{"type", "send"}, {"to", to}, {"bytes", Json::binary({bytes.begin(), bytes.end()})}});
  while (channel_.has_unsent() && !is_lost(to)) listen(after(1));
}

void Relay::sync() {
  synced_ = false;
  channel_.post({{"type", "sync"}});
  for (const auto deadline = after(5); !synced_ && !broken_ && Clock::now() < deadline;) {
    listen(deadline);
  }
}

std::optional<Received> Relay::receive(Clock::time_point deadline) {
  while (received_.empty()) {
    listen(deadline);
    if (received_.empty() && Clock::now() >= deadline) return std::nullopt;
  }
  Received received = std::move(received_.front());
  received_.pop_front();
  return received;
}

bool Relay::has_message() {
  listen(Clock::now());
  return !received_.empty();
}

// Waits briefly for the store's client, and takes all that it has brought.
void Relay::listen(Clock::time_point deadline) {
  int64_t wait = std::clamp<int64_t>(
      std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count(), 0,
      kLongestListenMs);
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

void Relay::take(const Json& message) {
  const Json& type = message.at("type");
  if (type == "connected") {
    prefix_ = message.at("prefix");
  } else if (type == "sync") {
    synced_ = true;
  } else if (type == "broken") {
    break_off(message.at("message"));
  } else if (const auto found = streams_.find(message.at("from").get<int>());
             found != streams_.end()) {
    auto& [from, stream] = *found;
    const auto& bytes = message.at("bytes").get_binary();
    stream.heard = listened_;
    stream.reader.feed({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
    while (auto whole = stream.reader.next()) received_.push_back({from, *std::move(whole)});
  }
}

void Relay::drop_the_silent() {
  if (prefix_.empty() && listened_ > first_patience_) {
    break_off(fmt::format("no answer within {} s", first_patience_));
  }
  std::erase_if(streams_, [&](const auto& entry) {
    const auto& [rank, stream] = entry;
    if (listened_ <= (stream.heard ? *stream.heard + patience_ : first_patience_)) return false;
    const std::string why =
        stream.heard ? fmt::format("rank {} was lost (silent for {} s)", rank, patience_)
                     : fmt::format("rank {} did not join within {} s", rank, first_patience_);
    received_.push_back({rank, {{"type", "lost"}, {"message", why}}});
    return true;
  });
}

void Relay::break_off(const std::string& cause) {
  broken_ = true;
  const std::string why =
      fmt::format("{} {} ({})", store_, prefix_.empty() ? "cannot be used" : "was lost", cause);
  for (const auto& [rank, stream] : std::exchange(streams_, {})) {
    received_.push_back({rank, {{"type", "lost"}, {"message", why}}});
  }
}

}  // namespace rankcheck::harness
