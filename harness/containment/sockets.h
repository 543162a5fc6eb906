// Internal. Which sockets are the check's own, and where an address leads.
#pragma once

#include <netinet/in.h>
#include <rankcheck/harness/data/descriptor.h>
#include <sys/stat.h>

#include <map>
#include <optional>
#include <set>
#include <string>

namespace rankcheck::harness {

std::string real_host_name();
// One of TCP's that nobody has now.
uint16_t free_port();

// An address of the internet's. One of IPv4 is held as IPv6 maps it.
struct Endpoint {
  in6_addr host{};
  uint16_t port = 0;

  // From the bytes of a sockaddr. None if it is of another family, or too short.
  static std::optional<Endpoint> read(const std::string& address);
  std::string text() const;
  bool is_here() const;  // on this machine
};

// The name that a DNS query asks for; empty if `packet` is none.
std::string name_in_query(const std::string& packet);

// Sockets are known by their inodes.
class Sockets {
 public:
  enum Holder { kNobody, kOurselves, kAnother };

  // The short names of Unix sockets are kept in `folder`.
  explicit Sockets(const std::string& folder);

  void adopt(ino_t socket) { own_.insert(socket); }
  // Who would get what is sent there, by "tcp" or "udp".
  Holder holder_of(const Endpoint& endpoint, const std::string& protocol) const;
  Holder holder_of_abstract(const std::string& name) const;

  // A path in a disk's mirror is too long for an address. So a socket is bound to a short name, and
  // then linked to its place.
  std::string new_short_name();
  void add_short_name(const std::string& name, const std::string& path);
  // Empty if no run has bound this file.
  std::string short_name_of(const std::string& path) const;

  // The datagram sockets that were connected to nowhere, each with where it was meant to go.
  std::map<ino_t, Endpoint> diverted;
  std::string last_name_asked;  // of a name server

 private:
  Descriptor folder_;
  std::set<ino_t> own_;
  std::map<std::pair<dev_t, ino_t>, std::string> short_names_;
  int64_t names_ = 0;
};

}  // namespace rankcheck::harness
