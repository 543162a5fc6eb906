#include <rankcheck/harness/data/secrets.h>
#include <unistd.h>

#include <mutex>
#include <set>

namespace rankcheck::harness {
namespace {

constexpr ptrdiff_t kLeastSecretLength = 8;
constexpr size_t kLongestAssigned = 4096;

struct Secrets {
  std::mutex mutex;
  // The longest first, since one may hold another.
  std::set<std::pair<size_t, std::string>, std::greater<>> spellings;
};

Secrets& known_secrets() {
  static Secrets secrets;
  return secrets;
}

// Those of HF_TOKEN, --api-key, apiKey and APIKey alike.
Names words_of_name(std::string_view name) {
  const auto is = [&](int (*sort)(int), size_t at) {
    return at < name.size() && sort(static_cast<uint8_t>(name[at])) != 0;
  };
  Names words(1);
  for (size_t at = 0; at < name.size(); ++at) {
    const bool is_hump = is(::isupper, at) && (is(::islower, at - 1) || is(::islower, at + 1));
    if (is_hump || !is(::isalpha, at)) words.emplace_back();
    if (is(::isalpha, at)) words.back() += static_cast<char>(std::tolower(name[at]));
  }
  return words;
}

bool is_number(const std::string& text) {
  char* end = nullptr;
  std::strtod(text.c_str(), &end);
  return *end == '\0' && text.find_first_of("xX") == std::string::npos;
}

void note_secrets_in_json(std::string_view name, const Json& json) {
  if (json.is_string()) note_secret(name, json);
  if (!json.is_structured()) return;
  for (const auto& item : json.items())
    note_secrets_in_json(json.is_object() ? item.key() : name, item.value());
}

// The value may hold names and values of its own, as in --set=wandb.key=VALUE.
void note_argument(std::string_view name, const std::string& value) {
  const bool is_json = value.find_first_of("\"[{") == 0 && value.size() < 100000 &&
                       std::ranges::count(value, '[') + std::ranges::count(value, '{') < 100 &&
                       Json::accept(value);
  if (is_json) return note_secrets_in_json(name, Json::parse(value));
  note_secret(name, value);
  if (const size_t equals = value.find('='); equals != std::string::npos)
    note_argument(std::string_view(value).substr(0, equals), value.substr(equals + 1));
}

// A shell with `set -x` prints each, also of a variable that no Python is given.
void note_assignments(std::string_view text) {
  const auto is_of_name = [](char c) { return std::isupper(static_cast<uint8_t>(c)) || c == '_'; };
  for (size_t at = 0; (at = text.find('=', at + 1)) != std::string_view::npos;) {
    size_t start = at;
    while (start > 0 && is_of_name(text[start - 1])) --start;
    if (start == at) continue;
    const bool is_quoted = text.substr(at + 1).starts_with('\'');
    const std::string_view rest = text.substr(at + (is_quoted ? 2 : 1), kLongestAssigned);
    const std::string_view value =
        rest.substr(0, rest.find_first_of(is_quoted ? "'\n" : " \r\n'\""));
    // The source of an assignment is no secret, as in KEY=$(cat file).
    if (is_quoted || value.find_first_of("$([") == std::string_view::npos)
      note_secret(text.substr(start, at - start), std::string(value));
  }
}

}  // namespace

void note_secret(std::string_view name, const std::string& value) {
  const auto is_telling = [](const std::string& word) {
    return word == "token" || word == "key" || word == "secret" || word.ends_with("password");
  };
  const auto starts_character = [](char byte) { return (byte & 0xC0) != 0x80; };
  if (std::ranges::none_of(words_of_name(name), is_telling) ||
      std::ranges::count_if(value, starts_character) < kLeastSecretLength || is_number(value) ||
      ::access(value.c_str(), F_OK) == 0)
    return;
  // A script that prints its arguments as Python or JSON has escaped them.
  const std::string quoted = to_text(value);
  std::string as_python;
  for (const char c : value)
    as_python += c == '\\' ? "\\\\" : c == '\n' ? "\\n" : std::string(1, c);
  const size_t end = value.find_last_not_of(" \r\n") + 1;
  const std::scoped_lock lock(known_secrets().mutex);
  for (const std::string& spelling :
       {value, value.substr(0, end), quoted.substr(1, quoted.size() - 2), as_python}) {
    if (std::ssize(spelling) >= kLeastSecretLength)
      known_secrets().spellings.emplace(spelling.size(), spelling);
  }
}

void note_secrets_in_words(const Names& words) {
  std::string_view flag;
  for (const std::string& word : words) {
    const bool is_flag = word.starts_with("--");
    note_argument(is_flag ? "" : flag, word);
    flag =
        word.starts_with('-') && word.find('=') == std::string::npos ? std::string_view(word) : "";
  }
}

void note_secrets_in_environment() {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view pair = *entry;
    const size_t equals = pair.find('=');
    note_secret(pair.substr(0, equals), std::string(pair.substr(equals + 1)));
  }
}

std::string masked(std::string_view text) {
  note_assignments(text);
  std::string safe(text);
  const std::scoped_lock lock(known_secrets().mutex);
  for (const auto& [size, spelling] : known_secrets().spellings) {
    for (size_t at = 0; (at = safe.find(spelling, at)) != std::string::npos;)
      safe.replace(at, size, "***");
  }
  return safe;
}

Json with_strings_masked(Json json) {
  if (json.is_string()) return masked(json.get_ref<const std::string&>());
  if (!json.is_structured()) return json;
  for (Json& part : json) part = with_strings_masked(std::move(part));
  return json;
}

}  // namespace rankcheck::harness
