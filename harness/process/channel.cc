#include <fmt/format.h>
#include <rankcheck/harness/process/channel.h>
#include <sys/socket.h>

#include <cstring>
#include <system_error>

namespace rankcheck::harness {
namespace {

constexpr size_t kMaxDescriptors = 2;

void append_string(const std::string& text, std::string& line) {
  const bool is_plain = std::ranges::all_of(
      text, [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; });
  if (is_plain) {
    line.append(1, '"').append(text).append(1, '"');
  } else {
    line += to_text(text);
  }
}

void append_json(const Json& json, std::string& line, std::string& attached) {
  if (json.is_binary()) {
    const auto& bytes = json.get_binary();
    line.append(1, '[').append(std::to_string(attached.size())).append(1, ',');
    line.append(std::to_string(bytes.size())).append(1, ']');
    attached.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  } else if (json.is_structured()) {
    line += json.is_array() ? '[' : '{';
    for (auto item = json.begin(); item != json.end(); ++item) {
      if (item != json.begin()) line += ',';
      if (json.is_object()) {
        append_string(item.key(), line);
        line += ':';
      }
      append_json(*item, line, attached);
    }
    line += json.is_array() ? ']' : '}';
  } else if (json.is_string()) {
    append_string(json.get_ref<const std::string&>(), line);
  } else if (json.is_number_unsigned()) {
    line += std::to_string(json.get<uint64_t>());
  } else if (json.is_number_integer()) {
    line += std::to_string(json.get<int64_t>());
  } else if (json.is_boolean()) {
    line += json.get<bool>() ? "true" : "false";
  } else {
    line += to_text(json);
  }
}

// Replaces each "bytes": [offset, length] by the bytes. `budget` stops parts from overlapping
// their way past the size limit.
void attach(Json& json, std::string_view attached, size_t& budget) {
  for (auto item = json.begin(); item != json.end(); ++item) {
    if (!json.is_object() || item.key() != "bytes") {
      if (item->is_structured()) attach(*item, attached, budget);
      continue;
    }
    const Json& part = *item;
    if (!part.is_array() || part.size() != 2 || !part[0].is_number_unsigned() ||
        !part[1].is_number_unsigned() || part[0].get<size_t>() > attached.size() ||
        part[1].get<size_t>() > std::min(budget, attached.size() - part[0].get<size_t>())) {
      throw ProtocolError("'bytes' names no part of the attachment: " + excerpt(to_text(part)));
    }
    const std::string_view bytes = attached.substr(part[0], part[1]);
    budget -= bytes.size();
    *item = Json::binary({bytes.begin(), bytes.end()});
  }
}

Json parse_line(std::string_view line) {
  Json message;
  try {
    message = parse_json(line);
  } catch (const UsageError& error) {
    throw ProtocolError(fmt::format("'{}' is not JSON: {}", excerpt(line), error.what()));
  }
  if (!message.is_object() || !message.contains("type") || !message["type"].is_string()) {
    throw ProtocolError(fmt::format("'{}' is not an object with a \"type\"", excerpt(line)));
  }
  return message;
}

[[noreturn]] void refuse_size() {
  throw ProtocolError(fmt::format("a message is past the limit of {} MiB", kMaxMessageBytes >> 20));
}

}  // namespace

std::string encode_message(const Json& message, const char* key, const Json& value) {
  std::string line;
  std::string attached;
  append_json(message, line, attached);
  if (key != nullptr) {
    line.back() = ',';
    line.append(1, '"').append(key).append("\":");
    append_json(value, line, attached);
    line += '}';
  }
  if (line.find("\"bytes\":[") != std::string::npos) {
    line.back() = ',';
    line.append("\"attached\":").append(std::to_string(attached.size())).append(1, '}');
  }
  line.append(1, '\n').append(attached);
  return line;
}

std::optional<Json> MessageReader::next() {
  if (!head_) {
    const size_t end = buffer_.find('\n', scanned_);
    scanned_ = end == std::string::npos ? buffer_.size() : 0;
    if (scanned_ > kMaxMessageBytes) refuse_size();
    if (end == std::string::npos) return std::nullopt;
    head_ = parse_line(std::string_view(buffer_).substr(0, end));
    buffer_.erase(0, end + 1);
  }
  if (const auto found = head_->find("attached"); found != head_->end()) {
    if (!found->is_number_unsigned() || found->get<size_t>() > kMaxMessageBytes) refuse_size();
    const size_t size = *found;
    if (buffer_.size() < size) return std::nullopt;
    head_->erase("attached");
    size_t budget = size;
    attach(*head_, std::string_view(buffer_).substr(0, size), budget);
    buffer_.erase(0, size);
  }
  return std::exchange(head_, std::nullopt);
}

void Channel::post(const Json& message, const char* key, const Json& value) {
  std::string bytes = encode_message(message, key, value);
  unsent_ = has_unsent() ? unsent_.substr(sent_) + bytes : std::move(bytes);
  sent_ = 0;
  flush();
}

void Channel::flush() {
  const ssize_t count =
      ::send(fd(), unsent_.data() + sent_, unsent_.size() - sent_, MSG_DONTWAIT | MSG_NOSIGNAL);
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
  msghdr header{
      .msg_iov = &part, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  const ssize_t count = ::recvmsg(fd(), &header, flags | MSG_CMSG_CLOEXEC);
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

void Channel::send(const Json& message, const std::vector<int>& descriptors) {
  std::string bytes = encode_message(message);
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
    const ssize_t count = ::sendmsg(fd(), &header, MSG_NOSIGNAL);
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
