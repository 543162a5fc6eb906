#include <rankcheck/properties/stratified/labels/forms.h>

#include <algorithm>
#include <bit>

namespace rankcheck::properties::stratified {
namespace {

using harness::UsageError;

// What a combining mark makes of each letter, in Latin-1 and Latin Extended-A.
struct Accent {
  char32_t mark;
  std::u32string_view plain;
  std::u32string_view accented;
};

constexpr Accent kAccents[] = {
    {0x300, U"AEIOUaeiou", U"ÀÈÌÒÙàèìòù"},
    {0x301, U"AEIOUYaeiouyCcLlNnRrSsZz", U"ÁÉÍÓÚÝáéíóúýĆćĹĺŃńŔŕŚśŹź"},
    {0x302, U"AEIOUaeiouCcGgHhJjSsWwYy", U"ÂÊÎÔÛâêîôûĈĉĜĝĤĥĴĵŜŝŴŵŶŷ"},
    {0x303, U"ANOanoIiUu", U"ÃÑÕãñõĨĩŨũ"},
    {0x304, U"AaEeIiOoUu", U"ĀāĒēĪīŌōŪū"},
    {0x306, U"AaEeGgIiOoUu", U"ĂăĔĕĞğĬĭŎŏŬŭ"},
    {0x307, U"CcEeGgIZz", U"ĊċĖėĠġİŻż"},
    {0x308, U"AEIOUaeiouyY", U"ÄËÏÖÜäëïöüÿŸ"},
    {0x30a, U"AaUu", U"ÅåŮů"},
    {0x30b, U"OoUu", U"ŐőŰű"},
    {0x30c, U"CcDdEeLlNnRrSsTtZz", U"ČčĎďĚěĽľŇňŘřŠšŤťŽž"},
    {0x327, U"CcGgKkLlNnRrSsTt", U"ÇçĢģĶķĻļŅņŖŗŞşŢţ"},
    {0x328, U"AaEeIiUu", U"ĄąĘęĮįŲų"},
};

// The bytes 0x80 to 0x9f. All others are as in Unicode.
constexpr std::u32string_view kWindows1252 =
    U"€\ufffd‚ƒ„…†‡ˆ‰Š‹Œ\ufffdŽ\ufffd\ufffd‘’“”•–—˜™š›œ\ufffdžŸ";

std::optional<std::u32string> from_utf8(std::string_view bytes) {
  std::u32string text;
  text.reserve(bytes.size());
  for (size_t at = 0; at < bytes.size();) {
    const auto lead = static_cast<uint8_t>(bytes[at++]);
    const int length = std::countl_one(lead);
    if (length == 1 || length > 4) return std::nullopt;
    char32_t c = lead & 0x7f >> length;
    for (int i = 1; i < length; ++i) {
      if (at == bytes.size() || (bytes[at] & 0xc0) != 0x80) return std::nullopt;
      c = c << 6 | (bytes[at++] & 0x3f);
    }
    text += c;
  }
  return text;
}

std::u32string from_windows_1252(std::string_view bytes) {
  std::u32string text;
  for (const uint8_t byte : bytes) {
    text += byte >= 0x80 && byte < 0xa0 ? kWindows1252[byte - 0x80] : char32_t{byte};
  }
  return text;
}

std::u32string from_utf16(std::string_view bytes, bool big_endian) {
  if (bytes.size() % 2 != 0) throw UsageError("it is UTF-16, and is cut off inside a character");
  std::u32string text;
  for (size_t at = 0; at < bytes.size(); at += 2) {
    const char32_t unit = static_cast<uint8_t>(bytes[at + big_endian]) |
                          static_cast<uint8_t>(bytes[at + !big_endian]) << 8;
    if (unit >> 10 == 0x37 && !text.empty() && text.back() >> 10 == 0x36) {
      text.back() = 0x10000 + ((text.back() & 0x3ff) << 10 | (unit & 0x3ff));
    } else {
      text += unit;
    }
  }
  return text;
}

std::u32string decode(std::string_view bytes) {
  const bool big = bytes.starts_with("\xfe\xff") || (bytes.size() > 1 && bytes[0] == 0);
  const bool little = bytes.starts_with("\xff\xfe") || (bytes.size() > 1 && bytes[1] == 0);
  if (big || little) return from_utf16(bytes, big);
  if (auto text = from_utf8(bytes)) return *std::move(text);
  if (bytes.starts_with("\xef\xbb\xbf")) {
    throw UsageError("it is marked as UTF-8, but holds bytes of another encoding");
  }
  return from_windows_1252(bytes);
}

bool compose(char32_t& letter, char32_t mark) {
  const auto* accent = std::ranges::find(kAccents, mark, &Accent::mark);
  const size_t at = accent == std::end(kAccents) ? std::string::npos : accent->plain.find(letter);
  if (at != std::string::npos) letter = accent->accented[at];
  return at != std::string::npos;
}

}  // namespace

std::string to_utf8(std::u32string_view text) {
  std::string bytes;
  for (const char32_t c : text) {
    if (c > 0x10ffff || c >> 11 == 0x1b) throw UsageError("it holds a code that is no character");
    const int more = c < 0x80 ? 0 : c < 0x800 ? 1 : c < 0x10000 ? 2 : 3;
    bytes += static_cast<char>(more == 0 ? c : 0xff80 >> more | c >> 6 * more);
    for (int i = more - 1; i >= 0; --i) bytes += static_cast<char>(0x80 | (c >> 6 * i & 0x3f));
  }
  return bytes;
}

std::string decode_text(std::string_view bytes) {
  std::u32string text = decode(bytes);
  size_t kept = 0;
  char32_t previous = 0;
  for (const char32_t c : text) {
    if (c == 0) throw UsageError("it holds NUL bytes, so it is not text, CSV, JSON or .npy");
    // Files that were joined have a byte-order mark in the middle.
    const bool drop = c == 0xfeff || (c == '\n' && previous == '\r') ||
                      (c >= 0x300 && kept > 0 && compose(text[kept - 1], c));
    previous = c;
    if (!drop) text[kept++] = previous == '\r' ? '\n' : previous;
  }
  text.resize(kept);
  return to_utf8(text);
}

std::string_view trimmed(std::string_view text) {
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view space : {" ", "\t", "\n", "\xc2\xa0"}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

}  // namespace rankcheck::properties::stratified
