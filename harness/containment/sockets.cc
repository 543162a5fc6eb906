#include <arpa/inet.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <ifaddrs.h>
#include <rankcheck/harness/containment/files.h>
#include <rankcheck/harness/containment/sockets.h>
#include <rankcheck/harness/data/error.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <functional>
#include <iterator>
#include <sstream>

namespace rankcheck::harness {
namespace {

constexpr size_t kQueryHeadBytes = 12;

in6_addr mapped_to_six(uint32_t four) {
  in6_addr host{};
  host.s6_addr32[2] = htonl(0xFFFF);
  host.s6_addr32[3] = four;
  return host;
}

bool is_any_host(const in6_addr& host) {
  return IN6_IS_ADDR_UNSPECIFIED(&host) || (IN6_IS_ADDR_V4MAPPED(&host) && host.s6_addr32[3] == 0);
}

bool is_this_machine(const in6_addr& host) {
  const bool is_loopback =
      IN6_IS_ADDR_LOOPBACK(&host) || (IN6_IS_ADDR_V4MAPPED(&host) && host.s6_addr[12] == 127);
  ifaddrs* all = nullptr;
  if (is_loopback || is_any_host(host)) return true;
  if (::getifaddrs(&all) != 0) return false;
  bool is_found = false;
  for (const ifaddrs* each = all; each != nullptr; each = each->ifa_next) {
    if (each->ifa_addr == nullptr) continue;
    const size_t size =
        each->ifa_addr->sa_family == AF_INET6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in);
    const auto own = Endpoint::read({reinterpret_cast<const char*>(each->ifa_addr), size});
    is_found = is_found || (own && IN6_ARE_ADDR_EQUAL(&own->host, &host));
  }
  ::freeifaddrs(all);
  return is_found;
}

// As /proc/net writes one: "0100007F:1F90".
Endpoint endpoint_in_table(const std::string& cell) {
  const auto number = [&](size_t at) { return std::stoul(cell.substr(at, 8), nullptr, 16); };
  const size_t colon = cell.find(':');
  Endpoint endpoint{mapped_to_six(number(0)), static_cast<uint16_t>(number(colon + 1))};
  for (size_t word = 0; colon > 8 && word < 4; ++word)
    endpoint.host.s6_addr32[word] = number(8 * word);
  return endpoint;
}

// Gives the cells of each row, until `take` returns false.
void read_table(const std::string& name, const std::function<bool(const Names&)>& take) {
  std::ifstream table("/proc/net/" + name);
  std::string row;
  for (std::getline(table, row); std::getline(table, row);) {
    std::istringstream cells(row);
    if (!take({std::istream_iterator<std::string>(cells), {}})) return;
  }
}

}  // namespace

std::string real_host_name() {
  utsname names{};
  ::uname(&names);
  return names.nodename;
}

uint16_t free_port() {
  const Descriptor socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{AF_INET};
  socklen_t size = sizeof address;
  require_done(::bind(socket.get(), reinterpret_cast<sockaddr*>(&address), size));
  require_done(::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size));
  return ntohs(address.sin_port);
}

std::optional<Endpoint> Endpoint::read(const std::string& address) {
  sockaddr_in four{};
  sockaddr_in6 six{};
  std::memcpy(&four, address.data(), std::min(address.size(), sizeof four));
  std::memcpy(&six, address.data(), std::min(address.size(), sizeof six));
  if (four.sin_family == AF_INET && address.size() >= sizeof four)
    return Endpoint{mapped_to_six(four.sin_addr.s_addr), ntohs(four.sin_port)};
  if (six.sin6_family == AF_INET6 && address.size() >= offsetof(sockaddr_in6, sin6_scope_id))
    return Endpoint{six.sin6_addr, ntohs(six.sin6_port)};
  return std::nullopt;
}

bool Endpoint::is_here() const { return is_this_machine(host); }

std::string Endpoint::text() const {
  char digits[INET6_ADDRSTRLEN];
  return IN6_IS_ADDR_V4MAPPED(&host)
             ? fmt::format("{}:{}", ::inet_ntop(AF_INET, &host.s6_addr[12], digits, sizeof digits),
                           port)
             : fmt::format("[{}]:{}", ::inet_ntop(AF_INET6, &host, digits, sizeof digits), port);
}

std::string name_in_query(const std::string& packet) {
  std::string name;
  for (size_t at = kQueryHeadBytes; at < packet.size();) {
    const auto length = static_cast<uint8_t>(packet[at]);
    if (length == 0) return name;
    name += (name.empty() ? "" : ".") + packet.substr(at + 1, length);
    at += 1 + length;
  }
  return "";
}

Sockets::Sockets(const std::string& folder) : folder_(::open(folder.c_str(), O_PATH | O_CLOEXEC)) {}

Sockets::Holder Sockets::holder_of(const Endpoint& endpoint, const std::string& protocol) const {
  if (!is_this_machine(endpoint.host)) return kAnother;
  enum { kAddress = 1, kState = 3, kInode = 9 };
  Holder holder = kNobody;
  bool is_exact = false;
  for (const char* version : {"", "6"}) {
    // TCP's tables are slow to read, and a listener of IPv4 at the very address goes first.
    if (is_exact && protocol == "tcp") break;
    read_table(protocol + version, [&](const Names& cells) {
      // Those that listen come first, and a busy machine has thousands of others.
      if (protocol == "tcp" && cells.at(kState) != "0A") return false;
      const Endpoint held = endpoint_in_table(cells.at(kAddress));
      const bool is_wide = is_any_host(held.host) || is_any_host(endpoint.host);
      if (held.port != endpoint.port ||
          !(is_wide || IN6_ARE_ADDR_EQUAL(&held.host, &endpoint.host)))
        return true;
      holder =
          std::max(holder, own_.contains(std::stoul(cells.at(kInode))) ? kOurselves : kAnother);
      is_exact = is_exact || !is_wide;
      return true;
    });
  }
  return holder;
}

Sockets::Holder Sockets::holder_of_abstract(const std::string& name) const {
  enum { kInode = 6, kName = 7 };
  // The table has "@" for a zero byte, and cannot be split after a space.
  std::string listed = name.substr(0, name.find_first_of(" \t\n"));
  std::ranges::replace(listed, '\0', '@');
  Holder holder = kNobody;
  // Each accepted connection is listed under its server's name.
  read_table("unix", [&](const Names& cells) {
    if (cells.size() > kName && cells[kName] == listed)
      holder = own_.contains(std::stoul(cells[kInode])) ? kOurselves : kAnother;
    return holder != kOurselves;
  });
  return holder;
}

std::string Sockets::new_short_name() {
  return fmt::format("/proc/{}/fd/{}/{}", ::getpid(), folder_.get(), names_++);
}

void Sockets::add_short_name(const std::string& name, const std::string& path) {
  if (name != path) require_done(::link(name.c_str(), path.c_str()));
  const struct stat status = status_of(name);
  short_names_[{status.st_dev, status.st_ino}] = name;
}

std::string Sockets::short_name_of(const std::string& path) const {
  const struct stat status = status_of(path);
  const auto found = short_names_.find({status.st_dev, status.st_ino});
  return found == short_names_.end() ? "" : found->second;
}

}  // namespace rankcheck::harness
