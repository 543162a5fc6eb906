// Internal. Messages between the harness and a worker: a JSON object on one line. If it has
// "attached": N, then N raw bytes follow the line, and each "bytes": [offset, length] in it stands
// for a part of them.
#pragma once

#include <rankcheck/harness/data/descriptor.h>
#include <rankcheck/harness/data/json.h>

namespace rankcheck::harness {

constexpr size_t kMaxMessageBytes = size_t{256} << 20;

// The other side broke the protocol. The message quotes what it sent.
struct ProtocolError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// With `key`, the message also gets `value` under that name, which saves copying it in.
std::string encode_message(const Json& message, const char* key = nullptr, const Json& value = {});

// Cuts a stream of bytes into messages.
class MessageReader {
 public:
  void feed(std::string_view bytes) { buffer_ += bytes; }
  // The next whole message, if it has arrived. Throws ProtocolError.
  std::optional<Json> next();

 private:
  std::string buffer_;
  size_t scanned_ = 0;        // no line ends before this
  std::optional<Json> head_;  // a line whose attachment is still arriving
};

// One end of a stream socket.
class Channel {
 public:
  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}

  int fd() const { return socket_.get(); }

  // The harness's side, which never blocks. What the socket does not take at once is kept for
  // flush().
  void post(const Json& message, const char* key = nullptr, const Json& value = {});
  void flush();
  bool has_unsent() const { return sent_ < unsent_.size(); }
  // Reads what has arrived. False once the other side has closed.
  bool fill();
  std::optional<Json> next() { return reader_.next(); }

  // The blocking side. `descriptors` travel with the message.
  void send(const Json& message, const std::vector<int>& descriptors = {});
  std::optional<Json> receive();
  std::vector<Descriptor> take_descriptors() { return std::exchange(received_, {}); }

 private:
  bool read_once(int flags);

  Descriptor socket_;
  MessageReader reader_;
  std::string unsent_;
  size_t sent_ = 0;
  std::vector<Descriptor> received_;
};

std::pair<Descriptor, Descriptor> socket_pair();

}  // namespace rankcheck::harness
