#include <fmt/format.h>
#include <rankcheck/harness/data/packed.h>

#include <bit>
#include <cmath>
#include <cstring>

namespace rankcheck::harness {
namespace {

static_assert(std::endian::native == std::endian::little);

// An integer past 32 bits is a row of such digits, from the lowest.
constexpr int kDigitBits = 15;

[[noreturn]] void refuse_tag(char tag) {
  throw ProtocolError(fmt::format("a packed message has the type {:#04x} where it cannot be",
                                  static_cast<uint8_t>(tag)));
}

}  // namespace

uint8_t* Packer::extend(size_t count) {
  if (size_ + count > out_.size()) out_.resize(std::max(size_ + count, 2 * size_) + 256);
  return out_.data() + std::exchange(size_, size_ + count);
}

Packer& Packer::tag(char tag) {
  *extend(1) = tag;
  return *this;
}

Packer& Packer::head(char tag, uint32_t number) {
  uint8_t* at = extend(1 + sizeof number);
  *at = tag;
  std::memcpy(at + 1, &number, sizeof number);
  return *this;
}

Packer& Packer::long_integer(uint64_t magnitude, bool is_negative) {
  const int digits = (static_cast<int>(std::bit_width(magnitude)) + kDigitBits - 1) / kDigitBits;
  head('l', is_negative ? -digits : digits);
  for (; magnitude != 0; magnitude >>= kDigitBits) {
    const uint16_t digit = magnitude % (1U << kDigitBits);
    std::memcpy(extend(sizeof digit), &digit, sizeof digit);
  }
  return *this;
}

Packer& Packer::integer(int64_t value) {
  if (std::in_range<int32_t>(value)) return head('i', value);
  return long_integer(value < 0 ? -static_cast<uint64_t>(value) : value, value < 0);
}

Packer& Packer::integers(std::span<const int64_t> values) {
  list(values.size());
  for (const int64_t value : values) integer(value);
  return *this;
}

Packer& Packer::text(std::string_view value) {
  std::string valid;
  if (std::ranges::any_of(value, [](uint8_t byte) { return byte > 0x7F; })) {
    valid = parse_json(to_text(value)).get<std::string>();
    value = valid;
  }
  if (valid.empty() && value.size() <= UINT8_MAX) {
    *tag('z').extend(1) = value.size();
  } else {
    head('u', value.size());
  }
  std::ranges::copy(value, reinterpret_cast<char*>(extend(value.size())));
  return *this;
}

Packer& Packer::bytes(ByteSpan value) {
  head('s', value.size());
  std::ranges::copy(value, extend(value.size()));
  return *this;
}

Packer& Packer::fields(const Json& object) {
  for (const auto& [key, value] : object.get_ref<const Json::object_t&>()) text(key).json(value);
  return *this;
}

Packer& Packer::json(const Json& value) {
  switch (value.type()) {
    case Json::value_t::object:
      return open_object().fields(value).close_object();
    case Json::value_t::array:
      list(value.size());
      for (const Json& item : value.get_ref<const Json::array_t&>()) json(item);
      return *this;
    case Json::value_t::string:
      return text(value.get_ref<const std::string&>());
    case Json::value_t::binary:
      return bytes(value.get_binary());
    case Json::value_t::boolean:
      return tag(value.get<bool>() ? 'T' : 'F');
    case Json::value_t::number_integer:
      return integer(value.get<int64_t>());
    case Json::value_t::number_unsigned: {
      const uint64_t number = value;
      return number <= INT32_MAX ? head('i', number) : long_integer(number, false);
    }
    case Json::value_t::number_float: {
      const double number = value;
      std::memcpy(tag('g').extend(sizeof number), &number, sizeof number);
      return *this;
    }
    default:
      return tag('N');
  }
}

ByteSpan Unpacker::take(size_t count) {
  if (count > rest_.size()) throw ProtocolError("a packed message is cut short");
  return std::exchange(rest_, rest_.subspan(count)).first(count);
}

char Unpacker::next_tag() const { return static_cast<char>(Unpacker(rest_).take(1)[0]); }

void Unpacker::expect(char tag) {
  if (next_tag() != tag) refuse_tag(next_tag());
  take(1);
}

int32_t Unpacker::word() {
  int32_t number = 0;
  std::memcpy(&number, take(sizeof number).data(), sizeof number);
  return number;
}

// As in JSON text, one that is past 64 bits becomes a float.
Json Unpacker::long_integer() {
  expect('l');
  const int64_t digits = word();
  const ByteSpan row = take(2 * std::abs(digits));
  uint64_t magnitude = 0;
  double rounded = 0;
  bool fits = true;
  for (size_t end = row.size(); end > 0; end -= 2) {
    const unsigned digit = row[end - 2] + (256U * row[end - 1]);
    fits = fits && std::countl_zero(magnitude) >= kDigitBits;
    magnitude = (magnitude << kDigitBits) + digit;
    rounded = std::ldexp(rounded, kDigitBits) + digit;
  }
  if (digits >= 0) return fits ? Json(magnitude) : Json(rounded);
  return fits && magnitude <= uint64_t{1} << 63 ? Json(static_cast<int64_t>(-magnitude))
                                                : Json(-rounded);
}

int64_t Unpacker::integer() {
  if (next_tag() == 'l') {
    const Json number = long_integer();
    if (!number.is_number_integer()) refuse_tag('l');
    return number;
  }
  expect('i');
  return word();
}

Ints Unpacker::integers() {
  Ints values(list());
  for (int64_t& value : values) value = integer();
  return values;
}

std::string_view Unpacker::text() {
  const bool is_short = next_tag() == 'z';
  expect(is_short ? 'z' : 'u');
  const ByteSpan value = take(is_short ? take(1)[0] : word());
  return {reinterpret_cast<const char*>(value.data()), value.size()};
}

ByteSpan Unpacker::bytes() {
  expect('s');
  return take(word());
}

size_t Unpacker::list() {
  expect(next_tag() == '(' ? '(' : '[');
  const size_t count = word();
  // Each value takes a byte at least.
  return Unpacker(rest_).take(count).size();
}

void Unpacker::open_object() { expect('{'); }

std::optional<std::string_view> Unpacker::key() {
  if (next_tag() != '0') return text();
  take(1);
  return std::nullopt;
}

Json Unpacker::json(int depth) {
  if (depth > kMaxNesting)
    throw ProtocolError(fmt::format("a packed message is nested more than {} deep", kMaxNesting));
  switch (const char tag = next_tag()) {
    case '{': {
      Json object(Json::value_t::object);
      auto& fields = object.get_ref<Json::object_t&>();
      open_object();
      while (const auto name = key()) fields.emplace_back(*name, json(depth + 1));
      return object;
    }
    case '(':
    case '[': {
      Json array(Json::value_t::array);
      auto& items = array.get_ref<Json::array_t&>();
      const size_t count = list();
      items.reserve(std::min<size_t>(count, 4096));
      while (items.size() < count) items.push_back(json(depth + 1));
      return array;
    }
    case 'u':
    case 'z':
      return text();
    case 's': {
      const ByteSpan value = bytes();
      return Json::binary({value.begin(), value.end()});
    }
    case 'i': {
      const int64_t number = integer();
      return number < 0 ? Json(number) : Json(static_cast<uint64_t>(number));
    }
    case 'l':
      return long_integer();
    case 'g': {
      double number = 0;
      std::memcpy(&number, take(1 + sizeof number).data() + 1, sizeof number);
      return number;
    }
    case 'T':
    case 'F':
    case 'N':
      take(1);
      return tag == 'N' ? Json() : Json(tag == 'T');
    default:
      refuse_tag(tag);
  }
}

}  // namespace rankcheck::harness
