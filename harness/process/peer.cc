#include <fcntl.h>
#include <poll.h>
#include <rankcheck/harness/process/peer.h>

#include <atomic>
#include <system_error>

namespace rankcheck::harness {
namespace {

constexpr size_t kTailBytes = 16384;
// A signal that lands just before poll() is noticed after this long.
constexpr int64_t kLongestPollMs = 200;

std::atomic<bool> interrupted = false;

}  // namespace

void interrupt() { interrupted = true; }

bool is_interrupted() { return interrupted; }

std::pair<Peer, Peer::Ends> Peer::make() {
  auto [ours, theirs] = socket_pair();
  int ends[2];
  if (::pipe2(ends, O_CLOEXEC) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot make a pipe for a rank");
  }
  ::fcntl(ends[0], F_SETFL, O_NONBLOCK);
  return {Peer(std::move(ours), Descriptor(ends[0])), Ends{std::move(theirs), Descriptor(ends[1])}};
}

bool Peer::read_output() {
  char block[1 << 16];
  const ssize_t count = output_ ? ::read(output_.get(), block, sizeof block) : -1;
  if (count == 0) output_.close();
  if (count <= 0) return false;
  tail_.append(block, count);
  if (tail_.size() > kTailBytes) tail_.erase(0, tail_.size() - kTailBytes);
  return true;
}

const std::string& Peer::output() {
  // Bounded, since the process may still be printing.
  for (int reads = 0; reads < 16 && read_output();) ++reads;
  return tail_;
}

std::optional<Peer::Event> Peer::wait(const std::vector<Peer*>& peers, Clock::time_point deadline) {
  std::vector<pollfd> watched;
  for (bool last_look = false;;) {
    if (interrupted) throw Interrupted();
    watched.clear();
    for (size_t index = 0; index < peers.size(); ++index) {
      Peer* peer = peers[index];
      if (peer == nullptr) continue;
      if (auto message = peer->channel_.next()) return Event{index, std::move(message)};
      if (peer->closed_) return Event{index, std::nullopt};
      const short events = peer->channel_.has_unsent() ? POLLIN | POLLOUT : POLLIN;
      watched.push_back({peer->channel_.fd(), events});
      watched.push_back({peer->output_.get(), POLLIN});
    }
    if (last_look) return std::nullopt;
    const int64_t left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    last_look = left <= 0;
    if (::poll(watched.data(), watched.size(),
               static_cast<int>(std::clamp<int64_t>(left, 0, kLongestPollMs))) <= 0) {
      continue;
    }
    const pollfd* state = watched.data();
    for (Peer* peer : peers) {
      if (peer == nullptr) continue;
      if ((state[0].revents & POLLOUT) != 0) peer->channel_.flush();
      if ((state[0].revents & ~POLLOUT) != 0) peer->closed_ = !peer->channel_.fill();
      if (state[1].revents != 0) peer->read_output();
      state += 2;
    }
  }
}

}  // namespace rankcheck::harness
