// The calls that name an address. A run reaches only the sockets that the check itself has bound.
#include <fcntl.h>
#include <fmt/format.h>
#include <rankcheck/harness/containment/containment.h>
#include <rankcheck/harness/containment/file_use.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/xattr.h>

#include <climits>
#include <cstring>

namespace rankcheck::harness {
namespace {

constexpr uint16_t kNameServerPort = 53;
constexpr size_t kMostQueryBytes = 512;
constexpr size_t kFamilyBytes = sizeof(sa_family_t);

std::string address_at(const Tracee& thread, uint64_t address, uint64_t length) {
  const size_t size = std::min<size_t>(static_cast<uint32_t>(length), sizeof(sockaddr_storage));
  return address == 0 || size < kFamilyBytes ? "" : thread.read(address, size);
}

sa_family_t family_of(const std::string& address) {
  sa_family_t family = AF_UNSPEC;
  std::memcpy(&family, address.data(), std::min(address.size(), kFamilyBytes));
  return family;
}

// Empty for an address that is no path.
std::string path_in(const std::string& address) {
  return family_of(address) == AF_UNIX ? address.c_str() + kFamilyBytes : "";
}

// Makes the arguments `arg` and the next an address.
void aim_at(Tracee& thread, int arg, const std::string& address) {
  thread.call.args[arg] = thread.lend(address);
  thread.call.args[arg + 1] = address.size();
}

std::string unix_address(const std::string& path) {
  const sa_family_t family = AF_UNIX;
  return std::string(reinterpret_cast<const char*>(&family), kFamilyBytes) + path;
}

// The socket in the call's first argument, which thereby is known as the check's own.
ino_t adopted_socket(const Tracee& thread, Seat& seat) {
  struct stat status = {};
  if (::stat(thread.link_to(thread.descriptor(0)).c_str(), &status) != 0) throw Errno{EBADF};
  if (!S_ISSOCK(status.st_mode)) throw Errno{ENOTSOCK};
  seat->containment->sockets().adopt(status.st_ino);
  return status.st_ino;
}

// Such as "TCP" or "UDPv6".
std::string protocol_of(const Tracee& thread) {
  char name[32] = {};
  ::getxattr(thread.link_to(thread.descriptor(0)).c_str(), "system.sockprotoname", name,
             sizeof name - 1);
  return name;
}

// Who sends a datagram, as to statsd, expects no answer and no error.
struct Dropped : Errno {};

template <typename Error = Errno>
[[noreturn]] void refuse_to_reach(const std::string& address, Seat& seat) {
  seat->enclosure->deny(
      fmt::format("It tried to reach {}, and was refused. --network lets it.", address));
  throw Error{ECONNREFUSED};
}

// A report names the host that was asked for, which says more than the name server's address.
[[noreturn]] void refuse_datagram(const Endpoint& to, const std::string& packet, Seat& seat) {
  if (to.port != kNameServerPort) refuse_to_reach<Dropped>(to.text(), seat);
  const std::string name = name_in_query(packet);
  const auto is_or_is_below = [&](const std::string& host) {
    return !host.empty() && (name == host || name.starts_with(host + '.'));
  };
  // torch asks for the names of its own addresses, only to log them. And a resolver asks again for
  // a name with each of the site's domains after it.
  std::string& last = seat->containment->sockets().last_name_asked;
  if (name.ends_with(".arpa") ||
      std::ranges::any_of(Names{"localhost", real_host_name(), seat->host_name}, is_or_is_below))
    throw Errno{ECONNREFUSED};
  if (!name.empty() && !is_or_is_below(last)) last = name;
  refuse_to_reach(name.empty() ? to.text() : last, seat);
}

// The C library asks these for the names of users and hosts.
bool is_name_service(const std::string& path) {
  return std::ranges::any_of(
      std::array{"/run/nscd", "/run/systemd/userdb", "/run/systemd/resolve", "/var/lib/sss/pipes"},
      [&](const char* folder) { return is_inside(path, folder); });
}

// The address to use in place of a Unix socket's.
std::string unix_destination(const Tracee& thread, Seat& seat, const std::string& address) {
  Containment& containment = *seat->containment;
  if (path_in(address).empty()) {
    const std::string name = address.substr(kFamilyBytes);
    if (!containment.access.network &&
        containment.sockets().holder_of_abstract(name) == Sockets::kAnother)
      refuse_to_reach("the socket @" + name.substr(1), seat);
    return address;
  }
  const FileUse use(thread, *seat, AT_FDCWD, path_in(address), FileUse::kAlways);
  const Place& place = use.place();
  use.require_there();
  if (const std::string name = containment.sockets().short_name_of(place.source); !name.empty())
    return unix_address(name);
  if (!S_ISSOCK(place.type) || place.state == Place::kOwn) throw Errno{ECONNREFUSED};
  if (!containment.access.network && !is_name_service(place.source))
    refuse_to_reach("the socket " + place.path, seat);
  return place.is_direct ? address : unix_address(place.source);
}

// With the port that stands for its own in this run.
std::string with_moved_port(std::string address, const Seat& seat) {
  const auto endpoint = Endpoint::read(address);
  const auto moved = seat->enclosure->moved_ports.find(endpoint ? endpoint->port : 0);
  if (!endpoint || moved == seat->enclosure->moved_ports.end() || !endpoint->is_here())
    return address;
  const uint16_t port = htons(moved->second);
  std::memcpy(address.data() + offsetof(sockaddr_in, sin_port), &port, sizeof port);
  return address;
}

// A launcher's port is most often a fixed one, which a real job or another check may have.
void bind_to_port(Tracee& thread, Seat& seat, const std::string& address) {
  const auto endpoint = Endpoint::read(address);
  if (!endpoint || endpoint->port == 0 || !seat->entrance ||
      !protocol_of(thread).starts_with("TCP"))
    return;
  auto& moved = seat->enclosure->moved_ports;
  if (!moved.contains(endpoint->port) && endpoint->is_here() &&
      seat->containment->sockets().holder_of(*endpoint, "tcp") == Sockets::kAnother)
    moved[endpoint->port] = free_port();
  aim_at(thread, 1, with_moved_port(address, seat));
  thread.start();
}

// The address to use in place of this one. None for a datagram that may not go there.
std::optional<std::string> destination(const Tracee& thread, Seat& seat,
                                       const std::string& address) {
  const sa_family_t family = family_of(address);
  if (family == AF_UNIX) return unix_destination(thread, seat, address);
  if (seat->containment->access.network || family == AF_UNSPEC || family == AF_NETLINK)
    return address;
  const auto endpoint = Endpoint::read(address);
  if (!endpoint && (family == AF_INET || family == AF_INET6)) throw Errno{EINVAL};
  if (!endpoint) refuse_to_reach(fmt::format("an address of the family {}", family), seat);
  const std::string protocol = protocol_of(thread);
  const bool is_udp = protocol.starts_with("UDP");
  if (!is_udp && protocol.find("TCP") == std::string::npos) refuse_to_reach(endpoint->text(), seat);
  const auto holder = seat->containment->sockets().holder_of(*endpoint, is_udp ? "udp" : "tcp");
  if (holder == Sockets::kOurselves) return address;
  if (is_udp) return std::nullopt;
  // A port that nobody holds may be forwarded elsewhere. More often a rank is early for its peer.
  if (holder == Sockets::kNobody) throw Errno{ECONNREFUSED};
  refuse_to_reach(endpoint->text(), seat);
}

// Port 0 of this machine, where nothing can listen.
std::string nowhere(sa_family_t family) {
  const sockaddr_in four{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  const sockaddr_in6 six{AF_INET6, 0, 0, in6addr_loopback};
  return family == AF_INET ? std::string(reinterpret_cast<const char*>(&four), sizeof four)
                           : std::string(reinterpret_cast<const char*>(&six), sizeof six);
}

void connect_socket(Tracee& thread, Seat& seat) {
  std::string address = address_at(thread, thread.call.args[1], thread.call.args[2]);
  if (address.empty()) return;
  const ino_t socket = adopted_socket(thread, seat);
  if (protocol_of(thread).starts_with("TCP")) address = with_moved_port(address, seat);
  const auto allowed = destination(thread, seat, address);
  // To connect a datagram socket sends nothing, and is how scripts find their own address.
  auto& diverted = seat->containment->sockets().diverted;
  diverted.erase(socket);
  if (!allowed) diverted[socket] = *Endpoint::read(address);
  aim_at(thread, 1, allowed.value_or(nowhere(family_of(address))));
  thread.start();
}

// Returns the address to send to. `data` is where the message starts.
std::string before_sending(const Tracee& thread, Seat& seat, const std::string& address,
                           const std::function<iovec()>& data) {
  auto& diverted = seat->containment->sockets().diverted;
  if (address.empty() && diverted.empty()) return address;
  const auto meant = diverted.find(adopted_socket(thread, seat));
  if (address.empty() && meant == diverted.end()) return address;
  // For a datagram of IPv4, the kernel takes no family to mean its own.
  const bool is_unspecified = !address.empty() && family_of(address) == AF_UNSPEC;
  if (is_unspecified && !seat->containment->access.network) throw Errno{EAFNOSUPPORT};
  if (!address.empty()) {
    if (auto allowed = destination(thread, seat, address)) return *std::move(allowed);
  }
  const iovec start = data();
  refuse_datagram(address.empty() ? meant->second : *Endpoint::read(address),
                  thread.read(reinterpret_cast<uint64_t>(start.iov_base),
                              std::min(start.iov_len, kMostQueryBytes)),
                  seat);
}

void send_to(Tracee& thread, Seat& seat) {
  const auto& args = thread.call.args;
  const std::string address = address_at(thread, args[4], args[5]);
  try {
    const std::string allowed = before_sending(thread, seat, address, [&] {
      return iovec{reinterpret_cast<void*>(args[1]), args[2]};  // NOLINT(performance-no-int-to-ptr)
    });
    if (allowed == address) return;
    aim_at(thread, 4, allowed);
    thread.start();
  } catch (const Dropped&) {
    thread.answer(static_cast<int64_t>(args[2]));
  }
}

void send_messages(Tracee& thread, Seat& seat) {
  auto& args = thread.call.args;
  const bool is_one = thread.call.number == SYS_sendmsg;
  const size_t count = is_one ? 1 : std::min<size_t>(static_cast<uint32_t>(args[2]), IOV_MAX);
  for (size_t index = 0; index < count; ++index) {
    auto head = thread.read_as<msghdr>(args[1] + index * sizeof(mmsghdr));
    const std::string address =
        address_at(thread, reinterpret_cast<uint64_t>(head.msg_name), head.msg_namelen);
    const std::string allowed = before_sending(thread, seat, address, [&] {
      return head.msg_iovlen == 0 ? iovec{}
                                  : thread.read_as<iovec>(reinterpret_cast<uint64_t>(head.msg_iov));
    });
    if (allowed == address) continue;
    if (!is_one) throw Errno{ENOSYS};
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    head.msg_name = reinterpret_cast<void*>(thread.lend(allowed));
    head.msg_namelen = allowed.size();
    args[1] = thread.lend({reinterpret_cast<const char*>(&head), sizeof head});
    thread.start();
  }
}

// A server checks that it has the port which it asked for.
void tell_own_address(Tracee& thread, Seat& seat) {
  const auto& moved = seat->enclosure->moved_ports;
  const auto& args = thread.call.args;
  if (moved.empty()) return;
  const auto room = thread.read_as<socklen_t>(args[2]);
  if (thread.perform() != 0) return;
  const auto size = std::min(room, thread.read_as<socklen_t>(args[2]));
  const auto own = Endpoint::read(address_at(thread, args[1], size));
  for (const auto& [asked, got] : moved) {
    const uint16_t port = htons(asked);
    if (own && own->port == got)
      thread.write(args[1] + offsetof(sockaddr_in, sin_port), &port, sizeof port);
  }
}

void bind_socket(Tracee& thread, Seat& seat) {
  const std::string address = address_at(thread, thread.call.args[1], thread.call.args[2]);
  const std::string path = path_in(address);
  adopted_socket(thread, seat);
  if (path.empty()) return bind_to_port(thread, seat, address);
  FileUse use(thread, *seat, AT_FDCWD, path, FileUse::kNever);
  use.note_look();
  use.require_way();
  if (use.place().type != 0) throw Errno{EADDRINUSE};
  const std::string file = use.to_make();
  if (::access(parent_of(file).c_str(), W_OK) != 0) throw Errno{errno};
  Sockets& sockets = seat->containment->sockets();
  const std::string name = use.is_private() ? sockets.new_short_name() : file;
  aim_at(thread, 1, unix_address(name));
  if (thread.perform() != 0) return;
  sockets.add_short_name(name, file);
  use.settle();
}

}  // namespace

std::vector<Trap> socket_traps() {
  return {{SYS_bind, bind_socket},
          {SYS_listen, [](Tracee& thread, Seat& seat) { adopted_socket(thread, seat); }},
          {SYS_connect, connect_socket},
          {SYS_getsockname, tell_own_address},
          {SYS_sendto, send_to},
          {SYS_sendmsg, send_messages},
          {SYS_sendmmsg, send_messages}};
}

}  // namespace rankcheck::harness
