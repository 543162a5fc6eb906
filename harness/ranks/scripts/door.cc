#include <rankcheck/harness/ranks/scripts/door.h>
#include <sys/socket.h>
#include <sys/un.h>

namespace rankcheck::harness {

Door::Door(Containment& containment)
    : socket_(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) {
  const std::scoped_lock lock(containment.mutex);
  address_ = containment.sockets().new_short_name();
  sockaddr_un address{AF_UNIX};
  address_.copy(address.sun_path, sizeof address.sun_path - 1);
  require_done(::bind(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address));
  require_done(::listen(socket_.get(), SOMAXCONN));
  containment.sockets().add_short_name(address_, address_);
}

std::optional<Door::Call> Door::next() {
  while (Descriptor caller{::accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC)})
    silent_.emplace_back(std::move(caller));
  for (auto each = silent_.begin(); each != silent_.end();) {
    auto event = Peer::wait({&*each}, Clock::now());
    if (!event) {
      ++each;
      continue;
    }
    Peer caller = std::move(*each);
    each = silent_.erase(each);
    if (event->message) return Call{std::move(caller), *std::move(event->message)};
  }
  return std::nullopt;
}

}  // namespace rankcheck::harness
