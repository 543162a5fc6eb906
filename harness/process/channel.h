// Internal. Messages between our own processes. Each is an object with a "type", which is sent as
// a length of 32 bits and then the object, packed (data/packed.h).
#pragma once

#include <rankcheck/harness/data/descriptor.h>
#include <rankcheck/harness/data/packed.h>

namespace rankcheck::harness {

constexpr size_t kMaxMessageBytes = size_t{256} << 20;

std::string encode_message(const Packer& message);
std::string encode_message(const Json& message);

// Cuts a stream of bytes into messages.
class MessageReader {
 public:
  void feed(std::string_view bytes) { buffer_.erase(0, std::exchange(start_, 0)).append(bytes); }
  // The next whole message, if it has arrived. Throws ProtocolError.
  std::optional<Json> next();

 private:
  std::string buffer_;
  size_t start_ = 0;  // of the next message
};

// One end of a stream socket, or of two pipes. A message costs half as much on those, but they
// carry no descriptors.
class Channel {
 public:
  explicit Channel(Descriptor socket) : in_(std::move(socket)) {}
  Channel(Descriptor in, Descriptor out) : in_(std::move(in)), out_pipe_(std::move(out)) {}

  int fd() const { return in_.get(); }
  int out_fd() const { return (out_pipe_ ? out_pipe_ : in_).get(); }

  // The harness's side, which never blocks. What the socket does not take at once is kept for
  // flush().
  void post(const Packer& message);
  void post(const Json& message) { post(Packer().json(message)); }
  void flush();
  bool has_unsent() const { return sent_ < unsent_.size(); }
  // Reads what has arrived. False once the other side has closed.
  bool fill();
  std::optional<Json> next() { return reader_.next(); }

  // The blocking side. `descriptors` travel with the message.
  void send(const Json& message, const std::vector<int>& descriptors = {}) {
    write(encode_message(message), descriptors);
  }
  void send(const Packer& message) { write(encode_message(message), {}); }
  std::optional<Json> receive();
  std::vector<Descriptor> take_descriptors() { return std::exchange(received_, {}); }

 private:
  bool read_once(int flags);
  void write(std::string bytes, const std::vector<int>& descriptors);

  Descriptor in_;
  Descriptor out_pipe_;
  MessageReader reader_;
  std::string unsent_;
  size_t sent_ = 0;
  std::vector<Descriptor> received_;
};

std::pair<Descriptor, Descriptor> socket_pair();

}  // namespace rankcheck::harness
