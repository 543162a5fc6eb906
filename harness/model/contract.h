// Internal. A contract says what a subject promises where sound code differs.
#pragma once

#include <rankcheck/harness/data/json.h>

#include <map>

namespace rankcheck::harness {

struct ContractKey {
  std::string name;
  // The first is the default, except for a set, where all are.
  Names values;
  std::string meaning;
  // The values that may be inferred, and the properties that must hold on the probes for one to
  // fit. A domain has none, and neither has a value that promises less.
  Names inferable;
  Names deciding;
  // kSet and kList take several values, with commas between; a list keeps order and repeats.
  // kInteger takes one of `values`, or any integer from `low` to `high`. kName takes any word, and
  // kNames several.
  enum Form { kChoice, kSet, kList, kInteger, kName, kNames } form = kChoice;
  int64_t low = 0;
  int64_t high = 0;
  // For a key that the others cannot be inferred without.
  bool inferred_first = false;
  // Reports and fixtures leave it out while it has its default.
  bool is_quiet = false;
};

// The key that every kind has.
constexpr const char* kUnchecked = "unchecked";

using Declarations = std::map<std::string, std::string>;

// Where the user wrote the contract, and so how a hint must spell a term.
enum class Dialect { kFlags, kToml, kPython };

class Contract {
 public:
  // kUnfit is a default that stands because the probes broke under every inferable value.
  enum class Source { kDefault, kUnfit, kInferred, kDeclared };
  struct Term {
    std::string key;
    std::string value;
    Source source;
    bool is_default;  // the value is, whatever its source
    Names values;     // its key's
    bool is_quiet;    // its key is, and it has its default

    bool is_settled() const { return source == Source::kInferred || source == Source::kDeclared; }
  };

  Contract() = default;
  // Throws UsageError for an unknown key or value.
  Contract(const std::vector<ContractKey>& keys, const Declarations& declared,
           Dialect dialect = Dialect::kFlags);

  const std::string& operator[](std::string_view key) const { return term(key).value; }
  // The enum lists the key's values in their order.
  template <typename Enum>
  Enum choice(std::string_view key) const {
    return static_cast<Enum>(index_of(term(key).values, term(key).value));
  }
  Names list(std::string_view key) const;
  // None if the value is a word.
  std::optional<int64_t> integer(std::string_view key) const;
  const Term& term(std::string_view key) const;
  const std::vector<Term>& terms() const { return terms_; }

  void infer(std::string_view key, const std::string& value);
  void mark_unfit(std::string_view key);

  // What the user would add to declare these: "--contract rows=equal", or a line of TOML.
  std::string spell(const std::vector<std::pair<std::string, std::string>>& added) const;
  // "If no rank is ever empty, say so: --contract rows=nonempty".
  std::string hint(std::string_view condition, const std::string& key,
                   const std::string& value) const;

  Json to_json() const;

 private:
  std::vector<Term> terms_;
  Dialect dialect_ = Dialect::kFlags;
};

// Reads {"gradient": "sum", "dim": 1, "scalars": true, "dtypes": ["int8", "bool"]}.
Declarations declarations_from(const Json& object);

}  // namespace rankcheck::harness
