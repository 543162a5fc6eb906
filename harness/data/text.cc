#include <fmt/format.h>
#include <rankcheck/harness/data/json.h>
#include <rankcheck/harness/data/secrets.h>
#include <rankcheck/harness/data/text.h>

namespace rankcheck::harness {
namespace {

// A round trip through JSON replaces whatever is not UTF-8.
std::string as_utf8(std::string_view bytes) { return Json::parse(to_text(Json(bytes))); }

// The character at the start of valid UTF-8, if it reorders or breaks lines or XML forbids it.
std::optional<uint32_t> unruly_character(std::string_view text) {
  if ((text[0] & 0xF0) != 0xE0) return std::nullopt;
  const uint32_t code = (text[0] & 0x0F) << 12 | (text[1] & 0x3F) << 6 | (text[2] & 0x3F);
  const bool is_unruly =
      (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069) || code >= 0xFFFE;
  return is_unruly ? std::optional(code) : std::nullopt;
}

}  // namespace

void require_utf8(std::string_view bytes) {
  const std::string valid = as_utf8(bytes);
  // No text holds a zero byte, and the JSON parser would take one for the end.
  const auto* end = std::min(std::ranges::mismatch(bytes, valid).in1, std::ranges::find(bytes, 0));
  if (end == bytes.end()) return;
  throw UsageError(fmt::format("line {} {}; if the file is UTF-16 or Latin-1, save it as UTF-8",
                               1 + std::count(bytes.begin(), end, '\n'),
                               *end == 0 ? "holds a zero byte" : "is not UTF-8"));
}

std::string printable(std::string_view text) {
  const std::string valid = as_utf8(masked(text));
  std::string shown;
  for (size_t at = 0; at < valid.size(); ++at) {
    const auto byte = static_cast<uint8_t>(valid[at]);
    if (byte == 0xC2 && static_cast<uint8_t>(valid[at + 1]) < 0xA0) {
      shown += fmt::format("\\x{:02x}", static_cast<uint8_t>(valid[++at]));
    } else if ((byte < 0x20 && byte != '\n') || byte == 0x7F) {
      shown += fmt::format("\\x{:02x}", byte);
    } else if (const auto code = unruly_character(std::string_view(valid).substr(at))) {
      shown += fmt::format("\\u{:04x}", *code);
      at += 2;
    } else {
      shown += valid[at];
    }
  }
  return shown;
}

std::string shell_word(std::string_view given) {
  std::string word = masked(given);
  const auto is_safe = [](char c) {
    return std::isalnum(static_cast<uint8_t>(c)) != 0 ||
           std::string_view("_-./:=,+@%").find(c) != std::string::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_safe)) return word;
  // Shown in plain quotes, such a word would no longer be itself.
  if (printable(word) != word || word.find('\n') != std::string::npos) {
    std::string spelled = "$'";
    for (const char c : word) {
      spelled += is_safe(c) ? std::string(1, c) : fmt::format("\\{:03o}", static_cast<uint8_t>(c));
    }
    return spelled + "'";
  }
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? "'\\''" : std::string(1, c);
  return quoted + "'";
}

}  // namespace rankcheck::harness
