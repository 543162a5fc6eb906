#include <rankcheck/impl/shm/rendezvous.h>

#include <fmt/format.h>
#include <poll.h>
#include <rankcheck/impl/shm/memory_transport.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <climits>
#include <cstring>
#include <random>

namespace rankcheck::impl::shm {
namespace {

constexpr std::string_view kReady = "ready";
// Changes with the layout of the segment or of a note.
constexpr std::string_view kNamePrefix = "rankcheck-shm-1-";

Descriptor make_socket() {
  Descriptor made(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!made) throw_errno("cannot create a Unix socket");
  return made;
}

// Calls bind or connect with an abstract address, which leaves no file behind.
bool attach(decltype(connect)* how, const Descriptor& socket, const std::string& name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t length = name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  return how(socket.get(), reinterpret_cast<const sockaddr*>(&address),
             offsetof(sockaddr_un, sun_path) + 1 + length) == 0;
}

bool is_our_user(const Descriptor& link) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(link.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == geteuid();
}

void await_input(const Descriptor& socket, Timeout timeout) {
  pollfd request{.fd = socket.get(), .events = POLLIN};
  const auto limit = static_cast<int>(std::min<Timeout::rep>(timeout.count(), INT_MAX));
  const int ready = TEMP_FAILURE_RETRY(poll(&request, 1, limit));
  if (ready < 0) throw_errno("cannot wait for the other ranks");
  if (ready == 0) throw std::runtime_error("timed out waiting for the other ranks");
}

// kReady or an error, and perhaps the memory.
struct Message {
  std::string text;
  Descriptor memory;
};

struct Envelope {
  explicit Envelope(std::string& text) : body{text.data(), text.size()} {}
  iovec body;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &body,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
};

// A failure shows in the next receive(), on either side.
void send(const Descriptor& link, std::string text, const Descriptor& memory = Descriptor()) {
  Envelope envelope(text);
  if (memory) {
    cmsghdr* control = CMSG_FIRSTHDR(&envelope.header);
    control->cmsg_len = CMSG_LEN(sizeof(int));
    control->cmsg_level = SOL_SOCKET;
    control->cmsg_type = SCM_RIGHTS;
    const int number = memory.get();
    std::memcpy(CMSG_DATA(control), &number, sizeof number);
  } else {
    envelope.header.msg_controllen = 0;
  }
  if (sendmsg(link.get(), &envelope.header, MSG_NOSIGNAL) < 0) shutdown(link.get(), SHUT_RDWR);
}

Message receive(const Descriptor& link, Timeout timeout) {
  await_input(link, timeout);
  Message message{.text = std::string(1024, '\0')};
  Envelope envelope(message.text);
  const ssize_t length = recvmsg(link.get(), &envelope.header, MSG_CMSG_CLOEXEC);
  if (length <= 0) return {.text = "a rank has died or given up"};
  message.text.resize(length);
  if (const cmsghdr* control = CMSG_FIRSTHDR(&envelope.header)) {
    int number = -1;
    std::memcpy(&number, CMSG_DATA(control), sizeof number);
    message.memory = Descriptor(number);
  }
  return message;
}

// kReady, or what `step` threw.
std::string outcome_of(size_t rank, const std::function<void()>& step) {
  try {
    step();
    return std::string(kReady);
  } catch (const std::exception& error) {
    return fmt::format("on rank {}, {}", rank, error.what());
  }
}

void require_ready(const std::string& outcome) {
  if (outcome != kReady) throw std::runtime_error(outcome);
}

std::unique_ptr<Transport> take_seat(const Descriptor& memory, size_t rank, size_t world) {
  return std::make_unique<MemoryTransport>(
      std::make_shared<Segment>(memory, Channel::segment_bytes(world)), rank, world);
}

std::unique_ptr<Transport> host(const Directory& directory, size_t world, Timeout timeout) {
  std::random_device random;
  const std::string name =
      fmt::format("{}{:08x}{:08x}{:08x}", kNamePrefix, random(), random(), random());
  const Descriptor listener = make_socket();
  if (!attach(bind, listener, name) || listen(listener.get(), SOMAXCONN) != 0) {
    throw_errno("cannot listen on a Unix socket");
  }
  directory.set("socket", name);
  bool one_host = true;
  for (size_t rank = 1; rank < world; ++rank) {
    one_host &= directory.get(fmt::format("connected/{}/{}", rank, world)) == "yes";
  }
  directory.set("one-host", one_host ? "yes" : "no");
  if (!one_host) return nullptr;

  std::vector<Descriptor> links;
  while (links.size() + 1 < world) {
    await_input(listener, timeout);
    Descriptor link(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!link) throw_errno("cannot accept a rank's connection");
    if (is_our_user(link)) links.push_back(std::move(link));
  }
  Descriptor memory;
  std::unique_ptr<Transport> transport;
  std::string outcome = outcome_of(0, [&] {
    memory = allocate_shared(Channel::segment_bytes(world));
    transport = take_seat(memory, 0, world);
  });
  for (const Descriptor& link : links) send(link, outcome, memory);
  require_ready(outcome);
  for (const Descriptor& link : links) {
    std::string reply = receive(link, timeout).text;
    if (outcome == kReady) outcome = std::move(reply);
  }
  for (const Descriptor& link : links) send(link, outcome);
  require_ready(outcome);
  return transport;
}

std::unique_ptr<Transport> visit(const Directory& directory, size_t rank, size_t world,
                                 Timeout timeout) {
  const std::string name = directory.get("socket");
  if (!name.starts_with(kNamePrefix)) {
    throw std::runtime_error("rank 0 has a version of rankcheck that this one cannot work with");
  }
  const Descriptor link = make_socket();
  const bool connected = attach(connect, link, name) && is_our_user(link);
  // With the world size in the key, ranks that disagree on it never share a segment.
  directory.set(fmt::format("connected/{}/{}", rank, world), connected ? "yes" : "no");
  if (directory.get("one-host") != "yes") return nullptr;

  const Message offer = receive(link, timeout);
  require_ready(offer.text);
  std::unique_ptr<Transport> transport;
  send(link, outcome_of(rank, [&] { transport = take_seat(offer.memory, rank, world); }));
  require_ready(receive(link, timeout).text);
  return transport;
}

}  // namespace

std::unique_ptr<Transport> join_on_one_host(const Directory& directory, size_t rank, size_t world,
                                            Timeout timeout) {
  return rank == 0 ? host(directory, world, timeout) : visit(directory, rank, world, timeout);
}

}  // namespace rankcheck::impl::shm
