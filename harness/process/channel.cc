#include <fmt/format.h>
#include <rankcheck/harness/process/channel.h>
#include <sys/socket.h>

#include <cstring>
#include <system_error>

namespace rankcheck::harness {
namespace {

constexpr size_t kMaxDescriptors = 128;
constexpr size_t kHeadBytes = sizeof(uint32_t);

void append_message(const Packer& message, std::string& bytes) {
  const ByteSpan packed = message.written();
  const uint32_t size = std::min<size_t>(packed.size(), UINT32_MAX);
  bytes.reserve(bytes.size() + kHeadBytes + packed.size());
  bytes.append(reinterpret_cast<const char*>(&size), sizeof size);
  bytes.append(reinterpret_cast<const char*>(packed.data()), packed.size());
}

}  // namespace

std::string encode_message(const Packer& message) {
  std::string bytes;
  append_message(message, bytes);
  return bytes;
}

std::string encode_message(const Json& message) { return encode_message(Packer().json(message)); }

std::optional<Json> MessageReader::next() {
  const std::string_view rest = std::string_view(buffer_).substr(start_);
  if (rest.size() < kHeadBytes) return std::nullopt;
  uint32_t size = 0;
  std::memcpy(&size, rest.data(), sizeof size);
  if (size > kMaxMessageBytes) {
    throw ProtocolError(fmt::format("'{}' starts a message past the limit of {} MiB", excerpt(rest),
                                    kMaxMessageBytes >> 20));
  }
  if (rest.size() < kHeadBytes + size) return std::nullopt;
  start_ += kHeadBytes + size;
  const std::string_view packed = rest.substr(kHeadBytes, size);
  Json message = Unpacker({reinterpret_cast<const uint8_t*>(packed.data()), size}).json();
  const auto type = message.find("type");
  if (type != message.end() && type->is_string()) return message;
  throw ProtocolError(fmt::format("'{}' is not an object with a \"type\"", excerpt(packed)));
}

void Channel::post(const Packer& message) {
  append_message(message, unsent_.erase(0, std::exchange(sent_, 0)));
  flush();
}

void Channel::flush() {
  const std::string_view rest = std::string_view(unsent_).substr(sent_);
  const ssize_t count = out_pipe_
                            ? ::write(out_fd(), rest.data(), rest.size())
                            : ::send(fd(), rest.data(), rest.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (count >= 0) {
    sent_ += count;
  } else if (errno != EAGAIN && errno != EINTR) {
    sent_ = unsent_.size();  // The other side is gone, which the next read reports.
  }
}

bool Channel::fill() { return read_once(MSG_DONTWAIT); }

bool Channel::read_once(int flags) {
  char block[1 << 16];
  alignas(cmsghdr) char control[CMSG_SPACE(kMaxDescriptors * sizeof(int))];
  iovec part{block, sizeof block};
  msghdr header{.msg_iov = &part,
                .msg_iovlen = 1,
                .msg_control = control,
                .msg_controllen = out_pipe_ ? 0 : sizeof control};
  const ssize_t count = out_pipe_ ? ::read(fd(), block, sizeof block)
                                  : ::recvmsg(fd(), &header, flags | MSG_CMSG_CLOEXEC);
  if (count < 0) return errno == EAGAIN || errno == EINTR;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&header)) {
    for (size_t at = 0; CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
      int descriptor = -1;
      std::memcpy(&descriptor, CMSG_DATA(rights) + at, sizeof descriptor);
      received_.emplace_back(descriptor);
    }
  }
  reader_.feed({block, static_cast<size_t>(count)});
  return count > 0;
}

void Channel::write(std::string bytes, const std::vector<int>& descriptors) {
  alignas(cmsghdr) char control[CMSG_SPACE(kMaxDescriptors * sizeof(int))] = {};
  for (size_t sent = 0; sent < bytes.size();) {
    iovec part{bytes.data() + sent, bytes.size() - sent};
    msghdr header{.msg_iov = &part, .msg_iovlen = 1};
    if (sent == 0 && !descriptors.empty()) {
      const size_t size = descriptors.size() * sizeof(int);
      header.msg_control = control;
      header.msg_controllen = CMSG_SPACE(size);
      cmsghdr* rights = CMSG_FIRSTHDR(&header);
      rights->cmsg_len = CMSG_LEN(size);
      rights->cmsg_level = SOL_SOCKET;
      rights->cmsg_type = SCM_RIGHTS;
      std::memcpy(CMSG_DATA(rights), descriptors.data(), size);
    }
    const ssize_t count = out_pipe_ ? ::write(out_fd(), part.iov_base, part.iov_len)
                                    : ::sendmsg(fd(), &header, MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return;  // The next read reports that the other side is gone.
    sent += std::max<ssize_t>(count, 0);
  }
}

std::optional<Json> Channel::receive() {
  do {
    if (auto message = reader_.next()) return message;
  } while (read_once(0));
  return std::nullopt;
}

std::pair<Descriptor, Descriptor> socket_pair() {
  int ends[2];
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot make a socket for a rank");
  }
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

}  // namespace rankcheck::harness
