#include <c10/util/Half.h>
#include <fmt/format.h>
#include <rankcheck/properties/stratified/labels/forms.h>

#include <bit>
#include <charconv>

namespace rankcheck::properties::stratified {
namespace {

using harness::excerpt;
using harness::Json;
using harness::UsageError;

uint64_t to_unsigned(std::string_view bytes, bool big_endian) {
  uint64_t value = 0;
  for (size_t i = 0; i < bytes.size(); ++i) {
    value = value << 8 | static_cast<uint8_t>(bytes[big_endian ? i : bytes.size() - 1 - i]);
  }
  return value;
}

// What stands between `open` and `close` after a key of the header, which is a Python dict.
std::string_view entry(std::string_view header, std::string_view key, char open, char close) {
  size_t at = header.find(key);
  if (at != std::string::npos) at = header.find_first_not_of(": ", at + key.size());
  const size_t end = at == std::string::npos ? at : header.find(close, at + 1);
  if (end == std::string::npos || header[at] != open) {
    throw UsageError(
        fmt::format("its .npy header has no plain {}; save one column of labels", key));
  }
  return header.substr(at + 1, end - at - 1);
}

// The length of a vector, or of a matrix with one row or one column.
uint64_t read_length(std::string_view shape) {
  uint64_t length = 1;
  bool flat = !shape.empty();
  for (const char* at = shape.begin(); flat && at != shape.end();) {
    uint64_t size = 0;
    const auto [next, error] = std::from_chars(at, shape.end(), size);
    flat = error == std::errc() && (size == 1 || length == 1);
    length *= size;
    at = std::find_if(next, shape.end(), [](char c) { return c != ',' && c != ' '; });
  }
  if (flat) return length;
  throw UsageError(fmt::format("its shape is ({}), and labels have one dimension", excerpt(shape)));
}

std::optional<Json> read_item(std::string_view item, char kind, bool big_endian) {
  if (kind == 'S') return decode_text(item.substr(0, item.find('\0')));
  if (kind == 'U') {
    std::u32string text;
    for (size_t at = 0; at < item.size(); at += 4)
      text += static_cast<char32_t>(to_unsigned(item.substr(at, 4), big_endian));
    return decode_text(to_utf8(text.substr(0, text.find(U'\0'))));
  }
  const uint64_t bits = to_unsigned(item, big_endian);
  if (kind == 'f') {
    if (item.size() == 2) return number_label(c10::Half(bits, c10::Half::from_bits()));
    if (item.size() == 4) return number_label(std::bit_cast<float>(static_cast<uint32_t>(bits)));
    return number_label(std::bit_cast<double>(bits));
  }
  const size_t unused = kind == 'i' ? 64 - 8 * item.size() : 0;
  return static_cast<int64_t>(bits << unused) >> unused;
}

}  // namespace

Json read_npy(std::string_view bytes) {
  const size_t header_at = bytes.size() > 6 && bytes[6] == 1 ? 10 : 12;
  const size_t header_size =
      bytes.size() < header_at ? 0 : to_unsigned(bytes.substr(8, header_at - 8), false);
  if (header_at + header_size > bytes.size()) throw UsageError("its .npy header is cut off");
  const std::string_view header = bytes.substr(header_at, header_size);
  const std::string_view data = bytes.substr(header_at + header_size);

  const std::string_view type = entry(header, "'descr'", '\'', '\'');
  const char kind = type.size() > 1 ? type[1] : '?';
  if (kind == 'O') {
    throw UsageError("it holds pickled objects, which are never loaded; save labels.astype(str)");
  }
  uint16_t width = 0;
  if (type.size() > 2) std::from_chars(type.begin() + 2, type.end(), width);
  const bool is_number = std::string_view("biuf").find(kind) != std::string::npos &&
                         std::has_single_bit(width) && width <= 8 && (kind != 'f' || width > 1);
  if (!is_number && !((kind == 'S' || kind == 'U') && width > 0)) {
    throw UsageError(fmt::format("its dtype is '{}': not a number or a string", excerpt(type)));
  }
  const size_t item = kind == 'U' ? 4 * width : width;
  const uint64_t length = read_length(entry(header, "'shape'", '(', ')'));
  if (length > data.size() / item) {
    throw UsageError(
        fmt::format("it is cut off after {} of {} labels", data.size() / item, length));
  }

  Json labels = Json::array();
  for (size_t i = 0; i < length; ++i) {
    auto label = read_item(data.substr(i * item, item), kind, type[0] == '>');
    if (!label) throw UsageError(fmt::format("the label at index {} is NaN", i));
    labels.push_back(*std::move(label));
  }
  return labels;
}

}  // namespace rankcheck::properties::stratified
