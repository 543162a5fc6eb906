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
thread_local bool ignores_interrupt = false;

struct Pipe {
  Pipe() {
    int ends[2];
    if (::pipe2(ends, O_CLOEXEC) != 0) refuse();
    reading = Descriptor(ends[0]);
    writing = Descriptor(ends[1]);
  }

  [[noreturn]] static void refuse() {
    throw std::system_error(errno, std::generic_category(), "cannot make a pipe for a rank");
  }

  Descriptor our_reading_end() {
    ::fcntl(reading.get(), F_SETFL, O_NONBLOCK);
    return std::move(reading);
  }

  // It counts as a reader too. Or else a dead rank would raise SIGPIPE in a user's test program.
  Descriptor our_writing_end() const {
    const std::string path = "/proc/self/fd/" + std::to_string(writing.get());
    Descriptor end(::open(path.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC));
    if (!end) refuse();
    return end;
  }

  Descriptor reading;
  Descriptor writing;
};

}  // namespace

void interrupt() { interrupted = true; }

bool is_interrupted() { return interrupted; }

void despite_interrupt(const std::function<void()>& body) {
  ignores_interrupt = true;
  const std::unique_ptr<bool, void (*)(bool*)> restore(&ignores_interrupt,
                                                       [](bool* flag) { *flag = false; });
  body();
}

std::pair<Peer, Peer::Ends> Peer::make() {
  auto [ours, theirs] = socket_pair();
  Pipe output;
  return {Peer(Channel(std::move(ours)), output.our_reading_end()),
          Ends{std::move(theirs), std::move(output.writing)}};
}

std::pair<Peer, Peer::Ends> Peer::make_piped() {
  Pipe requests, answers, output;
  return {Peer({answers.our_reading_end(), requests.our_writing_end()}, output.our_reading_end()),
          Ends{std::move(requests.reading), std::move(output.writing), std::move(answers.writing)}};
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
    if (interrupted && !ignores_interrupt) throw Interrupted();
    watched.clear();
    for (size_t index = 0; index < peers.size(); ++index) {
      Peer* peer = peers[index];
      if (peer == nullptr) continue;
      if (peer->is_heard_) {
        if (auto message = peer->channel_.next()) return Event{index, std::move(message)};
        if (peer->closed_) return Event{index, std::nullopt};
      }
      watched.push_back({peer->is_heard_ ? peer->channel_.fd() : -1, POLLIN});
      watched.push_back({peer->output_.get(), POLLIN});
      watched.push_back({peer->channel_.has_unsent() ? peer->channel_.out_fd() : -1, POLLOUT});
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
      if (state[0].revents != 0) peer->closed_ = !peer->channel_.fill();
      if (state[1].revents != 0) peer->read_output();
      if (state[2].revents != 0) peer->channel_.flush();
      state += 3;
    }
  }
}

}  // namespace rankcheck::harness
